//! Bad requests get the error that names their cause.

use fastrand::Rng;
use warpfold::{DType, Error, Layout, Op, TensorView};

use crate::case::Case;
use crate::checker::Checker;
use crate::reference::{natural_dtype, takes_any_float};
use crate::request::{FLOAT_RESULTS, Request, planned};
use crate::view::View;

/// Records whether `$outcome` is an error that matches `$pattern` and is not blamed on the device.
macro_rules! refused {
    ($checker:expr, $outcome:expr, $pattern:pat $(if $guard:expr)?) => {{
        let verdict = match $outcome {
            Err(error) if matches!(error, $pattern $(if $guard)?) && !error.is_device_failure() => Ok(()),
            other => Err(format!("got {:?}", other.map(drop))),
        };
        $checker.record(format!("{} at {}:{}", stringify!($pattern), file!(), line!()), verdict);
    }};
}
pub(crate) use refused;

fn zeros(dtype: DType, shape: &[usize], request: Request) -> Case {
    Case::zeroed(dtype, View::dense(shape), request, 0)
}

pub fn bad_axes(checker: &mut Checker, _: &mut Rng) {
    let target = checker.target;
    let sum = |shape: &[usize], axes: &[isize]| {
        target.reduce(&zeros(DType::F32, shape, Request::over(Op::Sum, axes)), planned())
    };
    for bad in [2, -3, isize::MAX, isize::MIN] {
        refused!(checker, sum(&[2, 3], &[0, bad]), Error::AxisOutOfRange { axis, rank: 2 } if axis == bad);
    }
    refused!(checker, sum(&[], &[0]), Error::AxisOutOfRange { axis: 0, rank: 0 });
    refused!(checker, sum(&[], &[-1]), Error::AxisOutOfRange { axis: -1, rank: 0 });
    refused!(checker, sum(&[0], &[1]), Error::AxisOutOfRange { axis: 1, rank: 1 });
    refused!(checker, sum(&[2, 3], &[0, 0]), Error::RepeatedAxis { axis: 0 });
    refused!(checker, sum(&[2, 3], &[1, 0, -1]), Error::RepeatedAxis { axis: 1 });
}

pub fn bad_layouts(checker: &mut Checker, _: &mut Rng) {
    refused!(checker, Layout::new(&[2, 3], &[1], 0), Error::StrideCount { rank: 2, strides: 1 });
    refused!(checker, Layout::new(&[4], &[-2], 5), Error::BeforeBuffer { elements: 1 });
    refused!(checker, Layout::new(&[3], &[isize::MAX], 0), Error::TooLarge { .. });
    refused!(
        checker,
        Layout::new(&[3], &[isize::MIN], 0),
        Error::TooLarge { .. } | Error::BeforeBuffer { .. }
    );
    refused!(checker, Layout::new(&[1], &[1], usize::MAX), Error::TooLarge { .. });
    refused!(checker, Layout::new(&[1 << 40, 1 << 40], &[0, 0], 0), Error::TooLarge { .. });
    refused!(checker, Layout::c_order(&[usize::MAX, 2]), Error::TooLarge { .. });

    let short = TensorView::new(&[0; 27], DType::F32, Layout::new(&[2, 3], &[3, 1], 1).unwrap());
    refused!(checker, short, Error::BufferSize { needed: 28, actual: 27, .. });

    // One byte, broadcast to a result that no machine holds.
    let view = View { shape: vec![1 << 50], strides: vec![0], offset: 0 };
    let case = Case::zeroed(DType::U8, view, Request::over(Op::Sum, &[]), 0);
    refused!(checker, checker.target.reduce(&case, planned()), Error::OutOfMemory { .. });
}

pub fn bad_options(checker: &mut Checker, _: &mut Rng) {
    let target = checker.target;
    for (&op, &input) in
        Op::ALL.iter().flat_map(|op| DType::ALL.iter().map(move |input| (op, input)))
    {
        let natural = natural_dtype(op, input);
        for &asked in DType::ALL {
            if asked != natural && !(takes_any_float(op, input) && FLOAT_RESULTS.contains(&asked)) {
                let case =
                    zeros(input, &[2], Request { out_dtype: Some(asked), ..Request::all(op) });
                refused!(checker, target.reduce(&case, planned()), Error::BadOutDtype { requested, .. } if requested == asked);
            }
        }
    }
    for ddof in [f64::NAN, f64::INFINITY] {
        let case = zeros(DType::F32, &[2], Request { ddof, ..Request::all(Op::Var) });
        refused!(checker, target.reduce(&case, planned()), Error::BadDdof { .. });
    }
}
