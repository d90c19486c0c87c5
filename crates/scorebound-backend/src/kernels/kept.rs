//! What is made from frozen weights alone, kept from one call of a network to the next.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

/// The most bytes of Winograd's planes. They are four times the size of their weights, so reading them is faster than
/// making them again only while they fit in the last-level cache.
const MOST_PLANES: usize = 32 << 20;
/// The most bytes of all other forms.
const MOST_OTHERS: usize = 256 << 20;

/// What is made of some weights.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Form {
    /// Their transpose, as one matrix of this many columns.
    Transposed(usize),
    /// The weights of the adjoint of a convolution with these inputs and outputs.
    Adjoint([usize; 2]),
    /// Winograd's planes, by this method, for this many outputs.
    Planes { method: [usize; 3], is_adjoint: bool, outputs: usize },
    /// Their linear layer merged with another one.
    Merged,
}

type Shared = Arc<dyn Any + Send + Sync>;
/// Weights are known by their address and length.
type Place = (usize, usize);

/// The forms of some weights. It holds the weights too, so that they cannot change, and no other weights can get
/// their address.
pub struct Store {
    weights: HashMap<Place, Shared>,
    made: Mutex<Made>,
}

struct Made {
    forms: HashMap<(Place, Form), Shared>,
    /// The bytes that are left for other forms, and for planes.
    room: [usize; 2],
}

thread_local! {
    static IN_USE: RefCell<Option<Arc<Store>>> = const { RefCell::new(None) };
}

fn place(weights: &[f32]) -> Place {
    (weights.as_ptr().addr(), weights.len())
}

impl Store {
    pub fn new<W: Deref<Target = [f32]> + Send + Sync + 'static>(weights: impl IntoIterator<Item = W>) -> Self {
        let weights = weights.into_iter().map(|values| (place(&values), Arc::new(values) as Shared)).collect();
        Self { weights, made: Mutex::new(Made { forms: HashMap::new(), room: [MOST_OTHERS, MOST_PLANES] }) }
    }

    /// Runs `work`, in which the kernels that this thread calls use the store.
    pub fn during<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arc<Store>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                IN_USE.set(self.0.take());
            }
        }
        let _restore = Restore(IN_USE.replace(Some(self.clone())));
        work()
    }
}

/// This form of the weights, which has `len` values, if a store in use holds the weights and has room for it.
pub fn get<T: Any + Send + Sync>(weights: &[f32], form: Form, len: usize, make: impl FnOnce() -> T) -> Option<Arc<T>> {
    let store = IN_USE.with_borrow(Clone::clone).filter(|store| store.weights.contains_key(&place(weights)))?;
    let (key, kind) = ((place(weights), form), usize::from(matches!(form, Form::Planes { .. })));
    let lock = || store.made.lock().unwrap_or_else(PoisonError::into_inner);
    let (known, room) = {
        let made = lock();
        (made.forms.get(&key).cloned(), made.room[kind].checked_sub(4 * len))
    };
    if let Some(known) = known {
        return known.downcast().ok();
    }
    // `make` may wait for other threads, so it runs outside the lock. If two threads make a form, the first is kept.
    let new = room.map(|_| Arc::new(make()))?;
    let mut made = lock();
    if let Some(room) = made.room[kind].checked_sub(4 * len).filter(|_| !made.forms.contains_key(&key)) {
        made.room[kind] = room;
        made.forms.insert(key, new.clone());
    }
    Some(new)
}

/// [`get`], or else the form made for this one use.
pub fn get_or_make<T: Any + Send + Sync>(weights: &[f32], form: Form, len: usize, make: impl Fn() -> T) -> Arc<T> {
    get(weights, form, len, &make).unwrap_or_else(|| Arc::new(make()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_is_made_once_for_the_stores_weights_while_there_is_room() {
        let [held, other]: [Arc<[f32]>; 2] = [[1.0].into(), [1.0].into()];
        let store = Arc::new(Store::new([held.clone()]));
        let ask = |weights: &[f32], columns, bytes: usize, value: u8| {
            get(weights, Form::Transposed(columns), bytes / 4, || value).map(|value| *value)
        };
        store.during(|| {
            assert_eq!([ask(&held, 1, MOST_OTHERS - 8, 1), ask(&held, 1, MOST_OTHERS - 8, 2)], [Some(1); 2]);
            assert_eq!([ask(&other, 1, 4, 3), ask(&held, 2, 12, 4), ask(&held, 2, 8, 5)], [None, None, Some(5)]);
        });
        assert_eq!(ask(&held, 1, 4, 6), None);
    }
}
