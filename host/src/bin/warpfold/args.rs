//! The command line's grammar.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser};
use warpfold::files::ReadOptions;
use warpfold::{DType, Method, Op, Reduction};

use crate::devices::DeviceName;
use crate::element_type::ElementType;
use crate::failure::Failure;

/// Reduce tensors over any axes, on the GPU or the CPU.
#[derive(Parser)]
#[command(name = "warpfold", version)]
#[command(
    after_help = "Exit status: 0 done, 1 a check failed or files differ, 2 bad input or usage, 3 device failure."
)]
pub enum Command {
    /// Reduce a tensor in a file, or random data
    Reduce(Box<ReduceArgs>),
    /// Print the range, mean and spread of every tensor, and find its NaNs and infinities
    Stats(StatsArgs),
    /// Compare two files, tensor by tensor
    Diff(DiffArgs),
    /// Describe how a GPU would run a reduction; needs no GPU
    Explain(ExplainArgs),
    /// List what --device can name on this machine
    Devices,
    /// Print a shell's completion script
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Request {
    /// What to compute
    #[arg(value_parser = one_of([Op::ALL, Op::OF_RANKS, &[Op::Dot, Op::Cosine, Op::Distance]].concat(), Op::name))]
    op: Op,
    /// The axes to reduce, such as 0,-1, or none [default: all]
    #[arg(long, allow_hyphen_values = true)]
    axes: Option<Axes>,
    /// The quantiles to find, from 0 to 1; several, such as 0.5,0.99, lie along a new first axis
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    q: Option<Vec<f64>>,
    /// What a median or a quantile is when it falls between two elements [default: linear]
    #[arg(long, value_parser = one_of(Method::ALL.to_vec(), Method::name))]
    method: Option<Method>,
    /// Take the median or the quantiles of the elements' magnitudes
    #[arg(long)]
    absolute: bool,
}

impl Request {
    pub fn reduction(&self) -> Result<Reduction, Failure> {
        let (op, refuse) = (self.op, |problem| Err(Failure::Input(problem)));
        let reduction = match (op, self.q.as_deref()) {
            (Op::Quantile, Some(&[q])) => Reduction::quantile(q),
            (Op::Quantile, Some(q)) => Reduction::quantiles(q.iter().copied()),
            (Op::Quantile, None) => {
                return refuse("quantile needs --q, such as --q 0.5,0.99".into());
            }
            (_, Some(_)) => return refuse(format!("--q is for quantile, not {op}")),
            (_, None) => Reduction::new(op),
        };
        if (self.method.is_some() || self.absolute) && !Op::OF_RANKS.contains(&op) {
            return refuse(format!(
                "--method and --absolute are for median and quantile, not {op}"
            ));
        }
        let reduction = reduction.method(self.method.unwrap_or_default()).absolute(self.absolute);
        Ok(match &self.axes {
            Some(Axes::Listed(axes)) => reduction.axes(axes.iter().copied()),
            Some(Axes::All) | None => reduction,
        })
    }

    /// Whether the result keeps the columns of a matrix apart.
    fn keeps_columns(&self) -> bool {
        matches!(&self.axes, Some(Axes::Listed(axes)) if !axes.contains(&1) && !axes.contains(&-1))
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).args(["file", "random"])))]
#[command(group(ArgGroup::new("may_be_empty").args(["offsets", "by", "mask"])))]
#[command(override_usage = "warpfold reduce <OP> <FILE|--random <SHAPE>> [OPTIONS]")]
pub struct ReduceArgs {
    #[command(flatten)]
    request: Request,
    /// Keep each reduced axis, with length 1
    #[arg(long)]
    keepdims: bool,
    /// What var and std subtract from the count
    #[arg(long, value_name = "N", default_value = "0", allow_negative_numbers = true)]
    ddof: f64,
    /// Leave NaNs out
    #[arg(long)]
    skip_nan: bool,
    /// Give ties in argmin and argmax to the last index
    #[arg(long)]
    last_index: bool,
    /// The type of a float result: f16, bf16, f32 or f64; or of a complex one: c64 or c128
    #[arg(long, value_name = "T", value_parser = element_type(), hide_possible_values = true)]
    pub out_dtype: Option<ElementType>,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub groups: GroupArgs,
    #[command(flatten)]
    pub second: SecondArgs,
    /// What a segment, a group or an output gives if it has no elements left
    #[arg(long, value_name = "X", requires = "may_be_empty", allow_hyphen_values = true)]
    fill: Option<Fill>,
    #[command(flatten)]
    pub placement: Placement,
    /// Also save the result; bf16 is saved as f32
    #[arg(short, long, value_name = "OUT.npy")]
    pub output: Option<PathBuf>,
    /// Print one JSON object that holds the whole result
    #[arg(long)]
    pub json: bool,
    /// Compare your own result with this one
    #[arg(long, value_name = "THEIRS.npy")]
    pub check: Option<PathBuf>,
    /// The greatest distance between floats that --check accepts
    #[arg(long, value_name = "N", default_value_t = 1, requires = "check")]
    pub max_ulp: u64,
    /// Print the time of each step on stderr
    #[arg(long)]
    pub time: bool,
}

impl ReduceArgs {
    pub fn keeps_columns(&self) -> bool {
        self.request.keeps_columns()
    }

    pub fn reduction(&self) -> Result<Reduction, Failure> {
        let others = [
            ("--offsets", &self.groups.offsets),
            ("--by", &self.groups.by),
            ("--where", &self.second.mask),
            ("--weights", &self.second.weights),
            ("--with", &self.second.with),
        ];
        let op = self.request.op;
        if let Some((flag, _)) = others.iter().find(|(_, path)| path.is_some())
            && Op::OF_RANKS.contains(&op)
        {
            return Err(Failure::Input(format!("{op} with {flag} is not supported")));
        }
        let reduction = (self.request.reduction()?)
            .keepdims(self.keepdims)
            .ddof(self.ddof)
            .skip_nan(self.skip_nan)
            .last_index(self.last_index)
            .ord(self.second.ord);
        let reduction = match self.fill {
            Some(Fill::Signed(value)) => reduction.fill(value),
            Some(Fill::Unsigned(value)) => reduction.fill(value),
            Some(Fill::Float(value)) => reduction.fill(value),
            None => reduction,
        };
        Ok(match self.out_dtype {
            Some(dtype) => reduction.out_dtype(dtype.scalar),
            None => reduction,
        })
    }
}

#[derive(Args)]
pub struct InputArgs {
    /// A .npy, .npz or .safetensors file, a table such as a .csv, a checkpoint's index or folder,
    /// or - for a .npy or a table on standard input
    pub file: Option<PathBuf>,
    /// Which tensor, if the file has several
    #[arg(long, value_name = "NAME", conflicts_with = "random")]
    pub tensor: Option<String>,
    /// The type of random data (f32 by default), or of a file that does not name its own
    #[arg(long, value_name = "T", value_parser = element_type())]
    pub dtype: Option<ElementType>,
    #[command(flatten)]
    pub table: TableArgs,
    /// Reduce random data of this shape, such as 400x500x256
    #[arg(long, value_name = "SHAPE", conflicts_with_all = ["header", "columns"])]
    pub random: Option<Shape>,
    /// Which random data: a seed gives the same data on every machine
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "file")]
    pub seed: u64,
}

#[derive(Args)]
#[command(group(ArgGroup::new("index").args(["offsets", "by"]).conflicts_with("random")))]
pub struct GroupArgs {
    /// Reduce each segment of the one axis: n + 1 integers that never fall bound n segments
    #[arg(long, value_name = "FILE")]
    offsets: Option<PathBuf>,
    /// Reduce each group of the one axis: an integer for each coordinate names its group
    #[arg(long, value_name = "FILE")]
    pub by: Option<PathBuf>,
    /// How many groups --by makes; other ids are left out [default: the greatest id plus one]
    #[arg(long, value_name = "N", requires = "by", conflicts_with_all = ["offsets", "random"])]
    pub groups: Option<usize>,
    /// Which tensor holds the offsets or ids, if their file has several
    #[arg(long, value_name = "NAME", requires = "index")]
    pub index_tensor: Option<String>,
}

impl GroupArgs {
    /// The file of offsets or ids.
    pub fn path(&self) -> Option<&Path> {
        self.offsets.as_deref().or(self.by.as_deref())
    }
}

#[derive(Args)]
#[command(group(
    ArgGroup::new("second").args(["mask", "weights", "with"]).conflicts_with_all(["random", "offsets", "by"])
))]
pub struct SecondArgs {
    /// Reduce only the elements where this mask is true
    #[arg(long = "where", value_name = "FILE")]
    pub mask: Option<PathBuf>,
    /// A weight for each element, in sum, mean, var, std or logsumexp
    #[arg(long, value_name = "FILE")]
    pub weights: Option<PathBuf>,
    /// The second input of dot, cosine or distance
    #[arg(long, value_name = "FILE")]
    pub with: Option<PathBuf>,
    /// Which tensor is the mask, the weights or the second input, if their file has several
    #[arg(long, value_name = "NAME", requires = "second")]
    pub second_tensor: Option<String>,
    /// The norm that distance takes: 1, 2 or inf
    #[arg(long, value_name = "N", default_value = "2", requires = "with")]
    ord: f64,
}

impl SecondArgs {
    /// The file of the second input.
    pub fn path(&self) -> Option<&Path> {
        self.mask.as_deref().or(self.weights.as_deref()).or(self.with.as_deref())
    }
}

#[derive(Args)]
pub struct TableArgs {
    /// Whether a table has a header, where that is in doubt
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no(), hide_possible_values = true)]
    header: Option<bool>,
    /// The columns of a table to read, by name or by number from 1, such as a,b or 2-5 or 2-
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    columns: Option<Vec<String>>,
}

impl TableArgs {
    /// A complex `dtype` is not an option of the reader: see `input::check_type`.
    pub fn options(&self, dtype: Option<ElementType>) -> ReadOptions {
        let dtype = dtype.and_then(ElementType::real);
        let options = ReadOptions::new().dtype(dtype).header(self.header);
        match &self.columns {
            Some(columns) => options.columns(columns.iter().map(|column| column.trim())),
            None => options,
        }
    }
}

#[derive(Args)]
pub struct Placement {
    /// Where to run: auto, cpu, gpu, gpu:N or emulator
    #[arg(long, default_value = "auto")]
    pub device: DeviceName,
    /// The most memory to use besides the result, on the host and on a GPU, such as 256M
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = memory_size)]
    pub memory: usize,
}

#[derive(Args)]
pub struct StatsArgs {
    /// Files or checkpoint folders, of any format that reduce takes
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub selection: Selection,
    /// Print a JSON array with one object for each tensor
    #[arg(long)]
    pub json: bool,
    /// Exit with status 1 if there is a NaN or an infinity
    #[arg(long)]
    pub fail_on_nonfinite: bool,
    #[command(flatten)]
    pub placement: Placement,
}

#[derive(Args)]
pub struct DiffArgs {
    /// A file or checkpoint folder, of any format that reduce takes
    pub a: PathBuf,
    /// Another, which relative figures are measured against
    pub b: PathBuf,
    #[command(flatten)]
    pub selection: Selection,
    /// Elements differ if |a - b| is more than this, plus --rtol times |b|
    #[arg(long, value_name = "X", default_value = "0", value_parser = tolerance, allow_negative_numbers = true)]
    pub atol: f64,
    /// The tolerance that grows with |b|
    #[arg(long, value_name = "X", default_value = "0", value_parser = tolerance, allow_negative_numbers = true)]
    pub rtol: f64,
    /// Print a JSON array with one object for each tensor
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub placement: Placement,
}

/// Which tensors of a file to read, and how.
#[derive(Args)]
pub struct Selection {
    /// Only the tensors whose name matches, such as '*.bias'; may be repeated
    #[arg(long = "match", value_name = "GLOB")]
    pub patterns: Vec<glob::Pattern>,
    /// The type of a file that does not name its own
    #[arg(long, value_name = "T", value_parser = element_type())]
    pub dtype: Option<ElementType>,
    #[command(flatten)]
    pub table: TableArgs,
}

#[derive(Args)]
pub struct ExplainArgs {
    #[command(flatten)]
    pub request: Request,
    /// The shape of a dense input in C order, such as 400x500x256
    #[arg(long)]
    pub shape: Shape,
    /// The input's type
    #[arg(long, value_name = "T", default_value = "f32", value_parser = dtype())]
    pub dtype: DType,
}

#[derive(Clone)]
enum Axes {
    All,
    Listed(Vec<isize>),
}

impl FromStr for Axes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all" => Ok(Self::All),
            "none" => Ok(Self::Listed(Vec::new())),
            _ => list(text, ',').map(Self::Listed).ok_or("expected axes such as 0,-1, or none"),
        }
    }
}

#[derive(Clone, Copy)]
enum Fill {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl FromStr for Fill {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let truth = text.to_lowercase().parse::<bool>().map(u64::from).ok();
        // An integer has no negative zero.
        let signed = text.parse().ok().filter(|&value| value != 0).map(Self::Signed);
        let integer = signed.or(truth.or(text.parse().ok()).map(Self::Unsigned));
        if integer.is_none() && text.parse::<i128>().is_ok_and(|value| value != 0) {
            return Err("an integer must fit in 64 bits; write a larger float as 1e20");
        }
        integer
            .or(text.parse().ok().map(Self::Float))
            .ok_or("expected a number, nan, true or false")
    }
}

#[derive(Clone)]
pub struct Shape(pub Vec<usize>);

impl FromStr for Shape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        list(text, 'x').map(Self).ok_or("expected lengths such as 400x500x256")
    }
}

fn list<T: FromStr>(text: &str, separator: char) -> Option<Vec<T>> {
    text.split(separator).map(|item| item.trim().parse().ok()).collect()
}

fn memory_size(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    (bytes.and_then(|bytes| bytes.try_into().ok()).filter(|&bytes| bytes >= 1 << 10))
        .ok_or("expected a size of at least 1K, such as 256M or 2G")
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let value = text.parse().ok().filter(|value| (0.0..f64::INFINITY).contains(value));
    value.ok_or("expected a finite number that is not negative")
}

fn yes_or_no() -> impl TypedValueParser<Value = bool> {
    one_of(vec![true, false], |yes| if yes { "yes" } else { "no" })
}

fn dtype() -> impl TypedValueParser<Value = DType> {
    one_of(DType::ALL.to_vec(), DType::name)
}

fn element_type() -> impl TypedValueParser<Value = ElementType> {
    one_of(ElementType::all().collect(), ElementType::name)
}

/// Accepts the names of `all`, which clap then lists in help and suggests after a typo.
fn one_of<T: Copy + Send + Sync + 'static>(
    all: Vec<T>,
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(move |text| {
        all.iter().copied().find(|&value| name(value) == text).ok_or("unknown name")
    })
}
