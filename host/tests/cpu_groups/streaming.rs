//! Groups of a view that is taken a piece at a time, as for a GPU that is full.

use fastrand::Rng;
use warpfold::testing::groups_streamed;
use warpfold::{Device, Op};

use crate::case::{Case, assert_alike, hard_float, reduction};

#[test]
fn any_memory_gives_the_result_of_the_whole() {
    let (cpu, mut rng) = (Device::cpu(), Rng::with_seed(4));
    for op in Op::ALL.repeat(10) {
        let case = Case::new(&mut rng, |rng| hard_float(rng) as f32);
        let reduction = reduction(&mut rng, op);
        let reduction = if rng.bool() { reduction.fill(1) } else { reduction };
        let (view, groups, memory) = (case.view().into(), case.groups(), 4000 << rng.u32(..5));
        let streamed = groups_streamed(&cpu, &view, &groups, &reduction, memory).unwrap();
        assert_alike(&reduction, &streamed, &cpu.reduce_groups(view, groups, &reduction).unwrap());
    }
}
