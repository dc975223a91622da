//! What safe code may hand to a GPU.

use std::num::NonZeroU32;

use warpfold::gpu::Workspace;
use warpfold::gpu::cust::memory::{DeviceCopy, DeviceSlice};
use warpfold::ndarray::{Array2, s};
use warpfold::{DType, Device, Error, Layout, Op, Reduction, Result};

use crate::stand_in::{StandIn, buffer, stream};

/// Both safe forms, which must agree, and launch nothing if they refuse.
fn launch<T: DeviceCopy, U: DeviceCopy>(
    driver: &StandIn,
    (op, dtype, layout): (Op, DType, &Layout),
    input: &DeviceSlice<T>,
    output: &mut DeviceSlice<U>,
) -> Result<()> {
    let (gpu, reduction, before) = (&driver.gpu, Reduction::new(op), driver.notes().launches);
    let plan = gpu.plan(dtype, layout, &reduction)?;
    let planned = plan.launch(input, output, &mut Workspace::new(gpu, [&plan])?, &stream());
    let direct = gpu.reduce(input, dtype, layout, &reduction, output, &stream());
    assert_eq!(format!("{planned:?}"), format!("{direct:?}"));
    assert_eq!(driver.notes().launches > before, direct.is_ok());
    direct
}

fn is_accepted<T: DeviceCopy, U: DeviceCopy>(op: Op, dtype: DType) -> bool {
    let (driver, layout) = (StandIn::take(), Layout::c_order(&[8]).unwrap());
    match launch::<T, U>(&driver, (op, dtype, &layout), &buffer(64), &mut buffer(64)) {
        Err(Error::BadOutputType { .. }) => false,
        outcome => outcome.map(|()| true).unwrap(),
    }
}

#[test]
fn an_output_never_gets_bits_that_are_not_of_its_type() {
    assert!(!is_accepted::<f32, bool>(Op::Sum, DType::F32));
    assert!(!is_accepted::<u8, bool>(Op::Max, DType::U8));
    assert!(!is_accepted::<bool, bool>(Op::Sum, DType::Bool));
    assert!(!is_accepted::<u32, char>(Op::Max, DType::U32));
    assert!(!is_accepted::<u32, NonZeroU32>(Op::Any, DType::U32));
    assert!(!is_accepted::<f32, Option<f32>>(Op::MinMax, DType::F32));
    assert!(!is_accepted::<f32, [(u8, bool); 2]>(Op::Sum, DType::F32));
}

#[test]
fn outputs_that_can_hold_the_result_are_accepted() {
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Bounds(f32, f32);
    // SAFETY: it holds only numbers.
    unsafe impl DeviceCopy for Bounds {}

    assert!(is_accepted::<f32, bool>(Op::Any, DType::F32));
    assert!(is_accepted::<bool, bool>(Op::Max, DType::Bool));
    assert!(is_accepted::<u8, bool>(Op::Max, DType::Bool));
    assert!(is_accepted::<bool, [bool; 2]>(Op::MinMax, DType::Bool));
    assert!(is_accepted::<u8, u8>(Op::Max, DType::Bool));
    assert!(is_accepted::<u16, u16>(Op::Sum, DType::F16));
    assert!(is_accepted::<f32, Bounds>(Op::MinMax, DType::F32));
}

#[test]
fn an_output_may_lie_between_elements_but_not_on_one() {
    let (driver, memory) = (StandIn::take(), buffer::<f32>(12));
    let layout = Layout::new(&[2, 3], &[5, 1], 1).unwrap();
    for at in 0..11 {
        let outcome =
            launch(&driver, (Op::Sum, DType::F32, &layout), &memory, &mut memory.index(at..));
        let is_an_element = [1, 2, 3, 6, 7, 8].contains(&at);
        assert_eq!(matches!(outcome, Err(Error::Overlap)), is_an_element, "{at}");
        assert_eq!(outcome.is_ok(), !is_an_element, "{at}");
    }
}

#[test]
fn an_upload_leaves_a_sibling_view_alone() {
    let (driver, device) = (StandIn::take(), Device::gpu(0).unwrap());
    let mut x = Array2::from_elem((300, 100), 0xaa_u8);
    let (ours, mut theirs) = x.multi_slice_mut((s![.., ..;2], s![.., 1..;2]));
    theirs.fill(0xbb);
    device.reduce(&ours, &Reduction::new(Op::Sum)).unwrap();
    device.reduce_within(&ours, &Reduction::new(Op::Sum), 4096).unwrap();
    let uploaded = driver.notes().uploaded;
    assert_eq!((uploaded[0xaa], uploaded[0xbb]), (2 * ours.len() as u64, 0));
}
