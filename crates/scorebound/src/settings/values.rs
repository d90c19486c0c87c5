//! The types that a setting can have, and how each is made from what a user gave.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use scorebound_backend::ComputeDevice;

use crate::Source;
use crate::error::{Result, refusal};

/// What a setting takes. Each kind is given as the [`Value`] of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Yes or no.
    Switch,
    /// A whole number from 0.
    Count,
    /// A number.
    Number,
    /// One number or several.
    Numbers,
    /// Text.
    Text,
    /// One of these words, given as [`Value::Text`].
    Choice(&'static [&'static str]),
    /// One name or several.
    Names,
    /// A file or a folder.
    Path,
    /// Data: a path, or items in memory.
    Source,
    /// The devices that ‘backend’ and ‘devices’ choose.
    Devices,
}

/// What a user gave for a setting.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "`Kind` describes each")]
pub enum Value {
    Switch(bool),
    Count(u64),
    Number(f64),
    Numbers(Vec<f64>),
    Text(String),
    Names(Vec<String>),
    Path(PathBuf),
    Source(Source),
    Devices(Vec<ComputeDevice>),
}

impl Value {
    /// The text of a [`Kind::Text`] or [`Kind::Choice`].
    pub(crate) fn into_text(self) -> Result<String> {
        String::from_value(self)
    }
}

/// A type that a setting can have.
pub trait Setting: Sized {
    /// What it is made from.
    const KIND: Kind;

    /// Makes it from a value of that kind.
    fn from_value(value: Value) -> Result<Self>;

    /// Whether it differs from being left out.
    fn is_on(&self) -> bool {
        true
    }

    /// Its number, if it is a count.
    fn as_count(&self) -> Option<u64> {
        None
    }

    /// Its path, if it is data on a disk.
    fn as_data_path(&self) -> Option<&Path> {
        None
    }
}

/// `Type: Kind { more methods }` makes a setting of a type that a [`Value`] converts into.
macro_rules! settings {
    ($($type:ty: $kind:ident $({ $($more:item)* })?;)*) => {$(
        impl Setting for $type {
            const KIND: Kind = Kind::$kind;

            fn from_value(value: Value) -> Result<Self> {
                let Value::$kind(inner) = value else { return Err(refusal(format!("{value:?} is of the wrong kind"))) };
                Self::try_from(inner).map_err(refusal)
            }

            $($($more)*)?
        }
    )*};
}

settings! {
    bool: Switch { fn is_on(&self) -> bool { *self } };
    u64: Count { fn as_count(&self) -> Option<u64> { Some(*self) } };
    usize: Count { fn as_count(&self) -> Option<u64> { Some(*self as u64) } };
    f64: Number;
    Vec<f64>: Numbers;
    String: Text;
    Vec<String>: Names;
    PathBuf: Path;
    Source: Source { fn as_data_path(&self) -> Option<&Path> { self.path() } };
    Vec<ComputeDevice>: Devices;
}

/// An enum whose variants are given by name. `impl Choice for Mine {}` makes it a setting.
pub trait Choice: FromStr + strum::VariantNames {}

impl<T: Choice> Setting for T {
    const KIND: Kind = Kind::Choice(T::VARIANTS);

    fn from_value(value: Value) -> Result<Self> {
        let name = value.into_text()?;
        name.parse().map_err(|_| refusal(format!("`{name}` is none of {}", T::VARIANTS.join(", "))))
    }
}

/// A field of a struct of settings, of any type.
pub trait Slot {
    /// What it takes.
    fn kind(&self) -> Kind;
    /// Gives it a value of that kind.
    fn set(&mut self, value: Value) -> Result<()>;
    /// Whether it has been given.
    fn is_given(&self) -> bool;
    /// Its value, if that is a count.
    fn count(&self) -> Option<u64>;
    /// The path of the data that it names, if it names any.
    fn data_path(&self) -> Option<&Path>;
}

impl<T: Setting> Slot for T {
    fn kind(&self) -> Kind {
        T::KIND
    }

    fn set(&mut self, value: Value) -> Result<()> {
        T::from_value(value).map(|value| *self = value)
    }

    fn is_given(&self) -> bool {
        self.is_on()
    }

    fn count(&self) -> Option<u64> {
        self.as_count()
    }

    fn data_path(&self) -> Option<&Path> {
        self.as_data_path()
    }
}

impl<T: Setting> Slot for Option<T> {
    fn kind(&self) -> Kind {
        T::KIND
    }

    fn set(&mut self, value: Value) -> Result<()> {
        T::from_value(value).map(|value| *self = Some(value))
    }

    fn is_given(&self) -> bool {
        self.is_some()
    }

    fn count(&self) -> Option<u64> {
        self.as_ref()?.as_count()
    }

    fn data_path(&self) -> Option<&Path> {
        self.as_ref()?.as_data_path()
    }
}
