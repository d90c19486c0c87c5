//! TensorBoard's event files: `Event` messages of TensorFlow's `event.proto`, framed as TFRecords.

use std::fs::File;
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

/// The fields that are written. Of `file_version`, `summary` and `session_log`, an event has one.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    value: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// A `SessionLog`'s status.
const START: i32 = 1;

pub struct Events(File);

impl Events {
    /// A name that sorts after those of earlier files.
    pub fn new_name() -> String {
        format!("events.out.tfevents.{}.{:09}.scorebound", now().as_secs(), now().subsec_nanos())
    }

    /// Starts an empty file. TensorBoard drops what earlier files hold from `first_step` on.
    pub fn start(file: File, first_step: u64) -> io::Result<Self> {
        let mut events = Self(file);
        events.write(Event { file_version: Some("brain.Event:2".into()), ..Event::default() })?;
        events.write(Event {
            step: first_step,
            session_log: Some(SessionLog { status: START }),
            ..Event::default()
        })?;
        Ok(events)
    }

    pub fn scalars<'a>(&mut self, step: u64, values: impl Iterator<Item = (&'a str, f64)>) -> io::Result<()> {
        let value = values.map(|(tag, value)| Scalar { tag: tag.into(), simple_value: Some(value as f32) }).collect();
        self.write(Event { step, summary: Some(Summary { value }), ..Event::default() })
    }

    fn write(&mut self, event: Event) -> io::Result<()> {
        let event = Event { wall_time: now().as_secs_f64(), ..event }.encode_to_vec();
        let len = (event.len() as u64).to_le_bytes();
        let masked = |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
        self.0.write_all(&[&len[..], &masked(&len), &event, &masked(&event)].concat())
    }
}

fn now() -> std::time::Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
