//! Checkpoints: `checkpoints/step-N.safetensors`, with four flat tensors for each parameter, and
//! the rest of the state and a checksum in the header. The tensors are numbered, and the state
//! gives each number its parameter's name and shape. Without those, the number is its place.
//!
//! `best.safetensors`, beside that folder, is a checkpoint with only the moving average.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use burn::tensor::{DType, Tensor, TensorData};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use scorebound_backend::ops::Slot;
use scorebound_files::Folder;
use serde::{Deserialize, Serialize};

use crate::buckets::Layout;
use crate::importance::Importance;
use crate::optimizer::{Optimizer, roles};
use crate::parameters::Label;
use crate::{TrainError, Trainable};

const FORMAT_VERSION: u32 = 1;
pub const BEST: &str = "best.safetensors";
const WIDTH: usize = size_of::<f32>();
const ROLES: [&str; 4] = ["weights", "first_moment", "second_moment", "average"];
const AVERAGE: &[&str] = ROLES.split_at(3).1;

/// All of a run that is neither a tensor nor a function of the seed and the step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub step: u64,
    pub importance: Importance,
    /// The losses of the last steps, the newest first.
    pub losses: VecDeque<f64>,
    /// Steps whose loss or gradient was not finite.
    pub skipped: u64,
    /// The fingerprint of the data and its transform.
    pub data: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    state: State,
    parameters: Option<Vec<Label>>,
}

/// The name of a step's checkpoint in its run's folder.
pub fn name(step: u64) -> String {
    format!("checkpoints/step-{step:09}.safetensors")
}

/// Writes a checkpoint, whole or not at all, and only then removes those beyond `keep`.
pub fn save(run: &Folder, state: &State, layout: &Layout, slots: &[Slot], keep: usize) -> Result<(), TrainError> {
    write(run, &name(state.step), state, layout, slots, &ROLES)?;
    prune(run, state.step, keep)
}

pub fn save_best(run: &Folder, state: &State, layout: &Layout, slots: &[Slot]) -> Result<(), TrainError> {
    write(run, BEST, state, layout, slots, AVERAGE)
}

/// Removes all but `keep` of the checkpoints up to the `newest` step.
pub fn prune(run: &Folder, newest: u64, keep: usize) -> Result<(), TrainError> {
    let earlier = Checkpoints::of(run.path()).list().into_iter().filter(|(step, _)| *step <= newest);
    Ok(earlier.skip(keep.max(1)).try_for_each(|(step, _)| run.remove(&name(step)))?)
}

/// The checkpoints that a run's folder holds.
pub struct Checkpoints(PathBuf);

impl Checkpoints {
    pub fn of(run: &Path) -> Self {
        Self(run.join("checkpoints"))
    }

    /// The checkpoints and their steps, the newest first.
    pub fn list(&self) -> Vec<(u64, PathBuf)> {
        let step =
            |path: &Path| path.file_name()?.to_str()?.strip_prefix("step-")?.strip_suffix(".safetensors")?.parse().ok();
        let paths = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut found: Vec<_> = paths.filter_map(|path| Some((step(&path)?, path))).collect();
        found.sort_by(|a, b| b.cmp(a));
        found
    }

    /// Where the best weights are kept.
    pub fn best(&self) -> PathBuf {
        self.0.with_file_name(BEST)
    }

    /// Fills `slots` from the newest whole checkpoint, if there is any, and tells `warn` of each
    /// damaged one that it passes over.
    pub fn restore(
        &self,
        layout: &Layout,
        slots: &mut [Slot],
        mut warn: impl FnMut(String),
    ) -> Result<Option<State>, TrainError> {
        let found = self.list();
        for (_, path) in &found {
            let bytes = fs::read(path).map_err(TrainError::file(path))?;
            match verify(&bytes) {
                Ok((file, header)) => {
                    return read(&file, &header, layout, slots, &ROLES).map(Some).map_err(TrainError::file(path));
                }
                Err(cause) => warn(format!("{} is damaged ({cause}), so an older checkpoint is used.", path.display())),
            }
        }
        match found.len() {
            0 => Ok(None),
            _ => Err(TrainError::file(&self.0)("every checkpoint is damaged; ‘overwrite’ starts again from step 0")),
        }
    }
}

/// The step of the checkpoint at `path`, and the optimizer's network with that one's moving average.
pub fn averaged<N: Trainable>(path: &Path, optimizer: &Optimizer<N>) -> Result<(u64, N), TrainError> {
    let bytes = fs::read(path).map_err(TrainError::file(path))?;
    let (file, header) = verify(&bytes).map_err(|cause| TrainError::file(path)(format!("it is damaged: {cause}")))?;
    let mut slots = optimizer.slots.clone();
    let state = read(&file, &header, &optimizer.layout, &mut slots, AVERAGE).map_err(TrainError::file(path))?;
    Ok((state.step, optimizer.averaged_in(&slots)))
}

fn checksum<'a>(state: &str, tensors: impl Iterator<Item = (String, &'a [u8])>) -> String {
    let mut tensors: Vec<_> = tensors.collect();
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    let parts = tensors.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]);
    format!("{:08x}", parts.fold(crc32c::crc32c(state.as_bytes()), crc32c::crc32c_append))
}

fn write(
    run: &Folder,
    name: &str,
    state: &State,
    layout: &Layout,
    slots: &[Slot],
    wanted: &[&str],
) -> Result<(), TrainError> {
    let written = encode(state, layout, slots, wanted)
        .and_then(|bytes| Ok(run.write(name, bytes).map_err(|error| error.cause)?));
    written.map_err(|cause| TrainError::file(&run.path().join(name))(format!("cannot write this checkpoint: {cause}")))
}

/// A slot's tensors of the `wanted` roles.
fn of_roles<'a>(slot: &'a mut Slot, wanted: &'a [&str]) -> impl Iterator<Item = &'a mut Tensor<1>> {
    ROLES.into_iter().zip(roles(slot)).filter(|(role, _)| wanted.contains(role)).map(|(_, values)| values)
}

fn encode(
    state: &State,
    layout: &Layout,
    slots: &[Slot],
    wanted: &[&str],
) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let on_host = |slot: &Slot| -> Vec<TensorData> {
        of_roles(&mut slot.clone(), wanted).map(|values| scorebound_backend::read(values.clone())).collect()
    };
    let (buckets, mut tensors) = (slots.iter().map(on_host).collect::<Vec<_>>(), Vec::new());
    for (index, place) in layout.places.iter().enumerate() {
        for (role, bucket) in wanted.iter().zip(&buckets[place.bucket]) {
            let (name, range) = (format!("{index}.{role}"), place.range.clone());
            if !bucket.as_slice::<f32>()?[range.clone()].iter().all(|value| value.is_finite()) {
                return Err(format!("tensor `{name}` is not finite").into());
            }
            tensors.push((name, &bucket.as_bytes()[WIDTH * range.start..WIDTH * range.end]));
        }
    }
    let parameters = Some(layout.places.iter().map(|place| place.label.clone()).collect());
    let state = serde_json::to_string(&Stored { state: state.clone(), parameters })?;
    let sum = checksum(&state, tensors.iter().cloned());
    let header = [("format_version", FORMAT_VERSION.to_string()), ("state", state), ("crc32c", sum)];
    let views =
        tensors.iter().map(|(name, bytes)| Ok((name, TensorView::new(Dtype::F32, vec![bytes.len() / WIDTH], bytes)?)));
    let views = views.collect::<Result<Vec<_>, safetensors::SafeTensorError>>()?;
    Ok(safetensors::serialize(views, Some(header.map(|(key, value)| (key.to_owned(), value)).into()))?)
}

fn verify(bytes: &[u8]) -> Result<(SafeTensors<'_>, HashMap<String, String>), Box<dyn std::error::Error>> {
    let file = SafeTensors::deserialize(bytes)?;
    let header = SafeTensors::read_metadata(bytes)?.1.metadata().clone().unwrap_or_default();
    let sum = header
        .get("state")
        .map(|state| checksum(state, file.iter().map(|(name, view)| (name.to_owned(), view.data()))));
    if sum.is_some() && sum.as_ref() == header.get("crc32c") && header.contains_key("format_version") {
        Ok((file, header))
    } else {
        Err("its checksum is wrong".into())
    }
}

fn read(
    file: &SafeTensors,
    header: &HashMap<String, String>,
    layout: &Layout,
    slots: &mut [Slot],
    wanted: &[&str],
) -> Result<State, Box<dyn std::error::Error>> {
    scorebound_files::check_version(header["format_version"].parse()?, FORMAT_VERSION)?;
    let Stored { state, parameters } = serde_json::from_str(&header["state"])?;
    let numbers = match parameters {
        Some(stored) => numbers(&stored, layout).map_err(|why| format!("it is of another network: {why}"))?,
        None => (0..layout.places.len()).collect(),
    };
    let misfit = "it is of another network";
    if file.names().iter().filter(|name| name.ends_with(AVERAGE[0])).count() != layout.places.len() {
        return Err(misfit.into());
    }
    for (bucket, slot) in slots.iter_mut().enumerate() {
        for (role, values) in wanted.iter().zip(of_roles(slot, wanted)) {
            let mut bytes = vec![0; WIDTH * values.dims()[0]];
            for (index, place) in numbers.iter().zip(&layout.places).filter(|(_, place)| place.bucket == bucket) {
                let stored = file.tensor(&format!("{index}.{role}"))?;
                if stored.data().len() != WIDTH * place.range.len() {
                    return Err(misfit.into());
                }
                bytes[WIDTH * place.range.start..WIDTH * place.range.end].copy_from_slice(stored.data());
            }
            *values = Tensor::from_data(TensorData::from_bytes_vec(bytes, values.dims(), DType::F32), &values.device());
        }
    }
    Ok(state)
}

/// For each of the layout's parameters, the number under which it is `stored`.
fn numbers(stored: &[Label], layout: &Layout) -> Result<Vec<usize>, String> {
    let mut left: BTreeMap<&str, usize> = stored.iter().map(|label| label.name.as_str()).zip(0..).collect();
    let number = |Label { name, shape }: &Label| match left.remove(name.as_str()) {
        Some(number) if stored[number].shape == *shape => Ok(number),
        Some(number) => Err(format!("`{name}` had shape {:?} and now has {shape:?}", stored[number].shape)),
        None => Err(format!("it has no parameter `{name}`")),
    };
    let numbers = layout.places.iter().map(|place| &place.label).map(number).collect::<Result<_, _>>()?;
    left.keys().next().map_or(Ok(numbers), |name| Err(format!("this network has no parameter `{name}`")))
}
