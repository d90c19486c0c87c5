//! A device's failure, which shows only when a result is read.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use burn::tensor::{ExecutionError, Tensor, TensorData};

/// What CubeCL's and wgpu's errors say of an allocation that failed, in lower case.
const NO_MEMORY: [&str; 4] = ["out of device memory", "out of memory", "out_of_memory", "can't allocate"];

thread_local! {
    static IS_CAUGHT: Cell<bool> = const { Cell::new(false) };
}

/// Why a device has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceFailure {
    /// The work does not fit. The device is still usable.
    #[error("the device ran out of memory")]
    OutOfMemory,
    /// Anything else, such as a kernel that does not compile or a device that is gone.
    #[error("the device failed ({0})")]
    Lost(String),
}

impl DeviceFailure {
    /// Runs `work`, and returns the first failure that a [`read`] or an operation in it meets on this
    /// thread. Outside of this, such a failure is a panic.
    pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Self> {
        let before = IS_CAUGHT.replace(true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        IS_CAUGHT.set(before);
        outcome.map_err(|payload| *payload.downcast().unwrap_or_else(|other| panic::resume_unwind(other)))
    }

    /// Ends the innermost [`Self::catch`] with this failure.
    pub fn raise(self) -> ! {
        if IS_CAUGHT.get() { panic::resume_unwind(Box::new(self)) } else { panic!("{self}") }
    }

    fn of(error: &ExecutionError) -> Self {
        let is_poisoned = matches!(error, ExecutionError::DevicePoisoned { .. });
        if is_poisoned { Self::lost(&error.to_string()) } else { Self::of_text(&error.to_string()) }
    }

    pub(crate) fn of_text(text: &str) -> Self {
        if NO_MEMORY.iter().any(|words| text.to_lowercase().contains(words)) {
            Self::OutOfMemory
        } else {
            Self::lost(text)
        }
    }

    fn lost(text: &str) -> Self {
        // The errors nest, and the innermost cause comes last.
        let cause = text.rsplit("Caused by:").next().unwrap_or_default().lines().map(str::trim);
        let cause =
            cause.filter(|line| !line.is_empty()).take_while(|line| !line.ends_with(':') && *line != "[Source]");
        Self::Lost(cause.take(3).collect::<Vec<_>>().join(" "))
    }
}

/// A tensor's values on the host. This waits for its device, and raises any [`DeviceFailure`] on the way to them.
pub fn read<const D: usize>(tensor: Tensor<D>) -> TensorData {
    tensor.try_into_data().unwrap_or_else(|error| DeviceFailure::of(&error).raise())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_ends_the_innermost_catch_and_other_panics_pass() {
        let outer = DeviceFailure::catch(|| DeviceFailure::catch(|| DeviceFailure::OutOfMemory.raise()));
        assert_eq!(outer, Ok(Err::<(), _>(DeviceFailure::OutOfMemory)));
        assert!(panic::catch_unwind(|| DeviceFailure::catch(|| panic!("a bug"))).is_err());
        let uncaught = panic::catch_unwind(|| DeviceFailure::OutOfMemory.raise()).unwrap_err();
        assert_eq!(uncaught.downcast_ref::<String>().unwrap(), "the device ran out of memory");
    }
}
