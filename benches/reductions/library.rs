//! The library's asynchronous form, on data that is already on the GPU.

use std::cell::OnceCell;

use warpfold::{
    Layout,
    gpu::{
        Gpu, Workspace,
        cust::prelude::{DeviceBuffer, Stream},
    },
};

use crate::{Result, cases::Case, data, timing::Session};

/// Launches take turns over as many inputs as fit in this, so that none finds its own in L2.
const POOL_BYTES: usize = 1 << 30;
/// Every input is aligned as an allocation of its own would be.
const ALIGNMENT: usize = 256;

pub fn bench(gpu: &Gpu, mut cases: Vec<Case>, session: &mut Session) {
    let stream = &session.card.stream;
    cases.sort_by_key(|case| case.dtype.name());
    for cases in cases.chunk_by(|a, b| a.dtype == b.dtype) {
        let pool_bytes = cases.iter().map(spacing).fold(POOL_BYTES, usize::max);
        let pool = OnceCell::new();
        for case in cases {
            session.bench("library", &case.name, case.input_bytes(), || {
                let upload = || DeviceBuffer::from_slice(&data::random(case.dtype, pool_bytes));
                let pool = pool.get_or_init(upload).as_ref().map_err(|&error| error)?;
                launcher(gpu, case, pool, stream)
            });
        }
    }
}

/// Bytes from one of a case's inputs to the next.
fn spacing(case: &Case) -> usize {
    case.input_bytes().next_multiple_of(ALIGNMENT)
}

fn launcher<'a>(
    gpu: &Gpu,
    case: &Case,
    pool: &'a DeviceBuffer<u64>,
    stream: &'a Stream,
) -> Result<impl FnMut() -> Result<()> + use<'a>> {
    let plan = gpu.plan(case.dtype, &Layout::c_order(&case.shape)?, &case.reduction)?;
    let mut workspace = Workspace::new(gpu, [&plan])?;
    let mut output = DeviceBuffer::from_slice(&vec![0_u8; plan.result_bytes()])?;
    let words = spacing(case) / size_of::<u64>();
    let (inputs, mut turn) = (pool.len() / words, 0);
    Ok(move || {
        turn = (turn + 1) % inputs;
        let input = pool.index(turn * words..(turn + 1) * words);
        Ok(plan.launch(&input, &mut output, &mut workspace, stream)?)
    })
}
