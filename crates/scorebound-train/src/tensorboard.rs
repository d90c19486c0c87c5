//! TensorBoard's event files: `Event` messages of TensorFlow's `event.proto`, framed as TFRecords.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

pub struct Events(File);

impl Events {
    /// Starts a file in `folder`. TensorBoard drops what earlier files hold from `first_step` on.
    pub fn create(folder: &Path, first_step: u64) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let name = format!("events.out.tfevents.{}.{:09}.scorebound", now().as_secs(), now().subsec_nanos());
        let mut events = Self(File::create(folder.join(name))?);
        events.write(0, &field(3, b"brain.Event:2"))?;
        // A `SessionLog` whose status is START.
        events.write(first_step, &field(7, &[1 << 3, 1]))?;
        Ok(events)
    }

    pub fn scalars<'a>(&mut self, step: u64, values: impl Iterator<Item = (&'a str, f64)>) -> io::Result<()> {
        let value = |(tag, value): (&str, f64)| {
            field(1, &[&field(1, tag.as_bytes()), &[2 << 3 | 5][..], &(value as f32).to_le_bytes()].concat())
        };
        self.write(step, &field(5, &values.flat_map(value).collect::<Vec<_>>()))
    }

    fn write(&mut self, step: u64, content: &[u8]) -> io::Result<()> {
        let event = [&[1 << 3 | 1][..], &now().as_secs_f64().to_le_bytes(), &[2 << 3], &varint(step), content].concat();
        let len = (event.len() as u64).to_le_bytes();
        let masked = |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
        self.0.write_all(&[&len[..], &masked(&len), &event, &masked(&event)].concat())
    }
}

fn now() -> std::time::Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// A length-delimited field.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2][..], &varint(bytes.len() as u64), bytes].concat()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}
