//! Where the tensor to reduce comes from.

use std::io;
use std::path::Path;

use warpfold::files::{ReadOptions, StoredTensor, TensorFile};
use warpfold::{DType, Device, Reduction, Tensor};

use crate::args::InputArgs;
use crate::element_type::ElementType;
use crate::failure::Failure;
use crate::groups::Index;
use crate::progress::Progress;
use crate::random::RandomTensor;
use crate::second::SecondInput;
use crate::text::tuple;
use crate::{bus_error, console, destination};

/// The most tensors that a message lists.
const LISTED: usize = 50;

pub enum Input {
    File(StoredTensor),
    Random(RandomTensor),
}

impl Input {
    /// `output` is where the result will be saved.
    pub fn open(
        args: &InputArgs,
        reduction: &Reduction,
        output: Option<&Path>,
    ) -> Result<Self, Failure> {
        match (&args.file, &args.random) {
            (Some(path), _) => {
                let file = open_file(path, &args.table.options(args.dtype), output)?;
                let stored = pick(&file, path, args.tensor.as_deref(), "pick one with --tensor")?;
                check_type(&stored, args.dtype, &path.display().to_string())?;
                Ok(Self::File(stored))
            }
            (None, Some(shape)) => {
                if let Some(dtype) = args.dtype.filter(|dtype| dtype.is_complex) {
                    let op = reduction.op();
                    let problem = format!("{op} of {dtype} needs a file: --random makes real data");
                    return Err(Failure::Input(problem));
                }
                let dtype = args.dtype.map_or(DType::F32, |dtype| dtype.scalar);
                // Refuse a bad request before spending time and memory on its data.
                reduction.result_dtype(dtype)?;
                reduction.result_shape(&shape.0)?;
                RandomTensor::new(dtype, &shape.0, args.seed).map(Self::Random)
            }
            (None, None) => unreachable!("the grammar requires a file or --random"),
        }
    }

    pub fn is_complex(&self) -> bool {
        matches!(self, Self::File(stored) if stored.is_complex())
    }

    pub fn column_names(&self) -> Option<&[String]> {
        match self {
            Self::File(stored) => stored.column_names(),
            Self::Random(_) => None,
        }
    }

    /// The type of the elements, and the bytes in all of them.
    pub fn size(&self) -> warpfold::Result<(DType, u64)> {
        match self {
            Self::File(stored) => Ok((stored.dtype(), stored.size())),
            Self::Random(random) => {
                let view = random.view()?;
                Ok((view.dtype(), (view.layout().len() * view.dtype().size()) as u64))
            }
        }
    }

    /// The device that `device` stands for with this input.
    pub fn choose(&self, device: &Device, reduction: &Reduction) -> warpfold::Result<Device> {
        let (dtype, bytes) = self.size()?;
        let is_piped = matches!(self, Self::File(stored) if !stored.can_seek());
        Ok(device.choose(reduction.op(), dtype, if is_piped { 0 } else { bytes }))
    }

    pub fn reduce(
        &self,
        device: &Device,
        (index, second): (Option<&Index>, Option<&SecondInput>),
        reduction: &Reduction,
        memory: usize,
    ) -> Result<Tensor, Failure> {
        match self {
            Self::File(stored) => {
                let progress = Progress::new(stored.size());
                let add = &|bytes| progress.add(bytes);
                Ok(match (index.map(Index::groups), second.map(SecondInput::second)) {
                    (Some(groups), _) => {
                        stored.reduce_groups_within(device, groups, reduction, memory, add)
                    }
                    (_, Some(second)) => {
                        stored.reduce_pairs_within(device, second, reduction, memory, add)
                    }
                    (None, None) => stored.reduce_within(device, reduction, memory, add),
                }?)
            }
            Self::Random(random) => Ok(device.reduce_within(random.view()?, reduction, memory)?),
        }
    }
}

/// Opens a file, or standard input for `-`, and shows its notes. Saving to `output` must spare it.
pub fn open_file(
    path: &Path,
    options: &ReadOptions,
    output: Option<&Path>,
) -> Result<TensorFile, Failure> {
    let is_stdin = path == Path::new("-");
    let file = if is_stdin {
        options.read("stdin", io::stdin())?
    } else {
        bus_error::blame(path);
        // SAFETY: this program never writes into an existing file (`-o` renames a new one over it),
        // and the manual tells users not to change a file while it is being reduced.
        unsafe { options.open(path) }?
    };
    if let Some(output) = output {
        destination::spare(
            output,
            file.paths().chain(is_stdin.then_some(Path::new("/dev/stdin"))),
        )?;
    }
    file.notes().for_each(|note| console::note(&format!("note: {note}")));
    Ok(file)
}

/// Opens a file of numbers that go with the input's: offsets, ids, a mask or weights.
pub fn open_beside(path: &Path, output: Option<&Path>) -> Result<TensorFile, Failure> {
    let open = |header| open_file(path, &ReadOptions::new().header(header), output);
    // `--header` speaks of the input. Here a first row of 0 is data, as offsets nearly always have.
    match path.is_file() {
        true => open(Some(false)).or_else(|_| open(None)),
        false => open(None),
    }
}

/// Fails unless `tensor` has the type that `--dtype` has `asked` for. The message starts with `place`.
pub fn check_type(
    tensor: &StoredTensor,
    asked: Option<ElementType>,
    place: &str,
) -> Result<(), Failure> {
    match (ElementType::of_stored(tensor), asked) {
        (stored, Some(asked)) if stored != asked => Err(Failure::Input(format!(
            "{place}: elements of type {stored} cannot be read as {asked}; types are never converted"
        ))),
        _ => Ok(()),
    }
}

/// The tensor called `name`, or else the only one. If there are several, the error lists them.
pub fn pick(
    file: &TensorFile,
    path: &Path,
    name: Option<&str>,
    advice: &str,
) -> Result<StoredTensor, Failure> {
    let count = file.names().len();
    let mut named = file.names().filter(|&known| name.map_or(count == 1, |name| name == known));
    if let Some(name) = named.next() {
        return Ok(file.tensor(name)?);
    }
    let mut message = match name {
        _ if count == 0 => format!("{} has no tensors", path.display()),
        Some(name) => format!("{} has no tensor {name:?}; it has:", path.display()),
        None => format!("{} has {count} tensors; {advice}:", path.display()),
    };
    for (name, tensor) in file.tensors().take(LISTED) {
        let about =
            tensor.map(|it| format!("{} {}", ElementType::of_stored(&it), tuple(it.shape())));
        message +=
            &format!("\n  {}  {}", name.escape_debug(), about.as_deref().unwrap_or("unreadable"));
    }
    if count > LISTED {
        message += &format!("\n  and {} more, which `warpfold stats` lists", count - LISTED);
    }
    Err(Failure::Input(message))
}
