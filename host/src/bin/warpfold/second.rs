//! `--where`, `--weights` and `--with`: the file that is read beside the input.

use warpfold::files::StoredTensor;
use warpfold::{Op, Second};

use crate::args::ReduceArgs;
use crate::failure::Failure;
use crate::input::{open_beside, open_file, pick};

pub struct SecondInput {
    stored: StoredTensor,
    role: Second<()>,
}

impl SecondInput {
    /// `None` if there is no second input, and `op` needs none.
    pub fn open(args: &ReduceArgs, op: Op) -> Result<Option<Self>, Failure> {
        let (second, output) = (&args.second, args.output.as_deref());
        if Op::OF_PAIRS.contains(&op) && second.path().is_none() {
            return Err(Failure::Input(format!("{op} needs a second input: name it with --with")));
        }
        let Some(path) = second.path() else { return Ok(None) };
        let (role, file) = if second.with.is_some() {
            let options = args.input.table.options(args.input.dtype).for_any_format();
            (Second::other(()), open_file(path, &options, output)?)
        } else {
            let role = if second.mask.is_some() { Second::mask } else { Second::weights };
            (role(()), open_beside(path, output)?)
        };
        let name = second.second_tensor.as_deref();
        Ok(Some(Self { stored: pick(&file, path, name, "pick one with --second-tensor")?, role }))
    }

    pub fn second(&self) -> Second<&StoredTensor> {
        self.role.with(&self.stored)
    }
}
