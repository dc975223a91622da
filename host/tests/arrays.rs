//! The typed methods on arrays and slices, results in the caller's array, and `Debug`.

use warpfold::ndarray::{Array, Array0, Array1, Array2, Array3, ArrayD, Axis, array, s};
use warpfold::prelude::*;
use warpfold::{DType, Device, Element, Error, Layout, Op, Reduction, Result};
use warpfold::{F8E4M3, F8E5M2, ResultTypes, TensorView, bf16, f16};

fn cube() -> Array3<i32> {
    Array::from_shape_fn((2, 3, 4), |(i, j, k)| (i * 37 + j * j * 11 + k * 5) as i32 % 17 - 8)
}

#[test]
fn each_method_is_its_op() -> Result<()> {
    let x = [3.0_f64, -4.0, 0.0, 12.0, 4.0];
    assert_eq!((x.sum_over(..)?, x.mean_over(..)?, x[..2].prod(..)?), (15.0, 3.0, -12.0));
    assert_eq!((x.min_over(..)?, x.max_over(..)?, x[..3].absmax(..)?), (-4.0, 12.0, 4.0));
    assert_eq!((x.argmin(..)?, x.argmax(..)?, x.count_nonzero(..)?), (1, 3, 4));
    assert_eq!((x.l1(..)?, x[..4].l2(..)?, x.sumsq(..)?), (23.0, 13.0, 185.0));
    assert_eq!((x.any(..)?, x.all(..)?), (true, false));
    assert_eq!((x.minmax(..)?, x[..2].meanvar(.., 1.0)?), ((-4.0, 12.0), (-0.5, 24.5)));
    for (actual, expected) in [
        (x.var_over(.., 0.0)?, 28.0),
        (x.std_over(.., 1.0)?, 35_f64.sqrt()),
        (x.logsum(..)?, 15_f64.ln()),
        (x.logsumexp(..)?, x.map(f64::exp).iter().sum::<f64>().ln()),
    ] {
        assert!((actual - expected).abs() < 1e-13, "{actual} is not {expected}");
    }

    let (nan, inf) = (f32::NAN, f32::INFINITY);
    let stats = [-4.0, 0.0, 0.0, 0.0, 3.0, nan, inf, inf].stats(.., 0.0)?;
    assert_eq!((stats.min, stats.max, stats.absmax, stats.l2), (-4.0, 3.0, 4.0, 5.0));
    assert_eq!((stats.nan, stats.inf, stats.zero), (1.0, 2.0, 3.0));
    assert!((stats.mean + 0.2).abs() < 1e-7 && (stats.std - 4.96_f64.sqrt()).abs() < 1e-6);
    Ok(())
}

/// A result type that differs from the library's is an error.
#[test]
fn every_element_type_has_its_result_types() -> Result<()> {
    fn check<T: ResultTypes + Default>() -> Result<DType> {
        let x = [T::default(); 2];
        let _: [T::Total; 4] = [x.sum_over(..)?, x.prod(..)?, x.l1(..)?, x.sumsq(..)?];
        let _: [T::Float; 4] = [x.mean_over(..)?, x.l2(..)?, x.logsum(..)?, x.logsumexp(..)?];
        let _: [T::Float; 3] = [x.var_over(.., 0.0)?, x.std_over(.., 0.0)?, x.meanvar(.., 0.0)?.1];
        let _: [T::Extreme; 3] = [x.min_over(..)?, x.max_over(..)?, x.minmax(..)?.0];
        let _: T::Magnitude = x.absmax(..)?;
        assert_eq!((x.any(..)?, x.argmax(..)?, x.stats(.., 0.0)?.zero), (false, 0, 2.0));
        Ok(<T as Element>::DTYPE)
    }
    macro_rules! each {
        ($($type:ty),*) => { [$(check::<$type>()?),*] };
    }
    let all =
        each!(bool, u8, u16, u32, u64, i8, i16, i32, i64, F8E4M3, F8E5M2, f16, bf16, f32, f64);
    assert_eq!(all, DType::ALL);
    Ok(())
}

#[test]
fn the_axes_decide_the_rank() -> Result<()> {
    let x = cube();
    let wide = x.mapv(i64::from);
    let middle: Array2<i64> = wide.sum_axis(Axis(1));
    assert_eq!(x.sum_over(Axis(1))?, middle);
    assert_eq!(x.sum_over(1_usize)?, middle);
    assert_eq!(x.sum_over(1)?.dim(), (2, 4));
    assert_eq!(x.view().sum_over(-2)?, middle);
    assert_eq!(x.t().sum_over(1)?, middle.t());
    assert_eq!(x.clone().into_dyn().sum_over(1)?, middle.into_dyn());

    let outer: Array1<i64> = wide.sum_axis(Axis(2)).sum_axis(Axis(0));
    assert_eq!(x.sum_over([Axis(2), Axis(0)])?, outer);
    assert_eq!(x.to_shared().sum_over([0, -1])?, outer);
    let listed: ArrayD<i64> = x.sum_over(vec![0_usize, 2])?;
    assert_eq!(listed, outer.into_dyn());
    assert_eq!(x.sum_over(&[0_usize; 0][..])?, wide.clone().into_dyn());
    let all: Array0<i64> = x.sum_over([0, 1, 2])?;
    assert_eq!((all[()], x.sum_over(..)?), (wide.sum(), wide.sum()));

    let (least, greatest) = x.minmax(Axis(2))?;
    assert_eq!(least, x.fold_axis(Axis(2), i32::MAX, |a, b| *a.min(b)));
    assert_eq!(greatest, x.fold_axis(Axis(2), i32::MIN, |a, b| *a.max(b)));
    assert_eq!(Array2::<u8>::zeros((0, 3)).minmax(1)?.0.dim(), 0);
    Ok(())
}

#[test]
fn bad_axes_are_errors() {
    let x = cube();
    assert!(matches!(x.l2(Axis(3)), Err(Error::AxisOutOfRange { axis: 3, rank: 3 })));
    assert!(matches!(x.l2(usize::MAX), Err(Error::AxisOutOfRange { .. })));
    assert!(matches!(x.l2([0, 1, 2, 0]), Err(Error::RepeatedAxis { axis: 0 })));
    assert!(matches!(Array0::<f32>::zeros(()).l2(0), Err(Error::AxisOutOfRange { .. })));
    assert!(matches!(Vec::<f32>::new().max_over(..), Err(Error::EmptyReduction { .. })));
}

#[test]
fn older_spellings_keep_their_meaning() {
    let x = array![1.0, 3.0];
    assert_eq!(
        (x.sum(), x.mean(), x.var(0.0), x.std(0.0), x.product()),
        (4.0, Some(2.0), 1.0, 1.0, 3.0)
    );
    assert_eq!(vec![1, 2].max(vec![3]), [3]);
    assert!([1, 2].iter().any(|&n| n > 1));
    let shape = |sum: Reduction| sum.result_shape(&[2, 3, 4]).unwrap();
    assert_eq!(shape(Reduction::new(Op::Sum).axes([])), [2, 3, 4]);
    assert_eq!(shape(Reduction::new(Op::Sum).axes([0, 1])), [4]);
    assert_eq!(shape(Reduction::new(Op::Sum).axes([-1])), [2, 3]);
}

#[test]
fn a_result_goes_into_an_array_with_any_strides() -> Result<()> {
    let (cpu, x, sum) = (Device::cpu(), cube(), Reduction::new(Op::Sum).over(Axis(1)));
    let expected = x.mapv(i64::from).sum_axis(Axis(1));
    let mut dense = Array2::zeros((2, 4));
    cpu.reduce_into(&x, &sum, &mut dense)?;
    assert_eq!(expected, dense as Array2<i64>);

    let [mut actual, mut assigned] = [(); 2].map(|()| Array2::from_elem((8, 3), 99_i64));
    cpu.reduce_into(&x, &sum, actual.slice_mut(s![..;-2, 1..]).reversed_axes())?;
    assigned.slice_mut(s![..;-2, 1..]).assign(&expected.t());
    assert_eq!(actual, assigned);

    let mut bounds = [0; 2];
    cpu.reduce_into(&[4, -1, 9][..], &Reduction::new(Op::MinMax), &mut bounds[..])?;
    assert_eq!(bounds, [-1, 9]);
    Ok(())
}

#[test]
fn an_error_leaves_the_output_as_it_was() {
    let (cpu, x) = (Device::cpu(), array![[1.0_f32, 2.0], [f32::NAN, f32::NAN]]);
    let mut output = [7_i64; 3];
    let argmax = Reduction::new(Op::ArgMax).over(1).skip_nan(true);
    let mut refusal = |reduction: &Reduction, len| {
        cpu.reduce_into(&x, reduction, &mut output[..len]).unwrap_err().to_string()
    };
    assert_eq!(refusal(&argmax, 3), "the output has shape [3], but the result has shape [2]");
    assert_eq!(
        refusal(&Reduction::new(Op::Sum).over(1), 2),
        "the output holds i64, but the result is f32"
    );
    assert!(refusal(&argmax, 2).contains("all of its elements are NaN"));
    assert_eq!(output, [7; 3]);
}

#[test]
fn a_bool_output_holds_only_0_or_1() -> Result<()> {
    let bytes = TensorView::new(&[0, 255], DType::Bool, Layout::c_order(&[1, 2])?)?;
    let mut greatest = [false];
    Device::cpu().reduce_into(bytes, &Reduction::new(Op::Max).over(1), &mut greatest[..])?;
    assert_eq!(bytemuck::cast_slice::<bool, u8>(&greatest), [1]);
    Ok(())
}

#[test]
fn debug_shows_values_and_stays_short() -> Result<()> {
    let (x, sum) = (array![[1.5_f32, 2.0], [3.0, 4.0]], Reduction::new(Op::Sum).over(0));
    assert_eq!(
        format!("{:?}", warpfold::reduce(&x, &sum)?),
        "Tensor { dtype: f32, shape: [2], values: [4.5, 6.0] }"
    );
    assert_eq!(
        format!("{:?}", Device::cpu().partial(&x, &sum)?),
        "Partial { op: sum, dtype: f32, result_shape: [2], elements_per_output: 2, .. }"
    );
    let long = Array1::from_iter(0..1000_u16);
    assert_eq!(
        format!("{:?}", TensorView::from(long.slice(s![..;-2]))),
        "TensorView { dtype: u16, shape: [500], strides: [-2], \
         values: [999, 997, 995, 993, 991, ..., 9, 7, 5, 3, 1] }"
    );
    for &dtype in DType::ALL {
        let shown = format!("{:?}", TensorView::new(&[0; 8], dtype, Layout::c_order(&[])?)?);
        assert!(!shown.contains(".."), "{shown}");
    }
    Ok(())
}

#[test]
fn a_device_takes_a_vector_or_an_array_as_a_slice() -> Result<()> {
    let (cpu, sum) = (Device::cpu(), Reduction::new(Op::Sum));
    for total in [cpu.reduce(&vec![1_i32, 2], &sum)?, cpu.reduce(&[1_i32, 2], &sum)?] {
        assert_eq!(total.to_array::<i64>()?.sum(), 3);
    }
    Ok(())
}
