//! One suite for every device, held to `docs/semantics.md` by an independent, exact reference.
//!
//! `cpu::` and `emulator::` run anywhere. On a GPU, add `--ignored`; to run a few small cases under
//! compute-sanitizer, add `--ignored sanitizer`. Every case comes from a seed made of its test's
//! name, so running that test again repeats it.

mod asynchronous;
mod case;
mod checker;
mod data;
mod edge_cases;
mod errors;
mod grouped;
mod groups;
mod large;
mod lists;
mod paired;
mod pairs;
mod partials;
mod quantiles;
mod ranked;
mod reference;
mod repeatability;
mod request;
mod rounding;
mod slow_path;
mod sweeps;
mod ties;
mod view;

/// A module of tests, each of which calls `function(checker, rng, arguments)`.
macro_rules! tests {
    ($target:ident $attributes:tt $($module:ident { $($name:ident: $function:ident $arguments:tt,)* })*) => {$(
        mod $module {
            $(tests! { @one $target $attributes $name $function $arguments })*
        }
    )*};
    (@one $target:ident [$(#[$attribute:meta])*] $name:ident $function:ident ($($argument:expr),*)) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            #[allow(unused_imports, reason = "each test needs only some")]
            use {
                crate::{asynchronous::*, edge_cases::*, errors::*, large::*, pairs::*, partials::*},
                crate::{paired::Role::*, quantiles::*},
                crate::{groups::*, lists::*, repeatability::*, rounding::*, slow_path::*, sweeps::*},
                warpfold::{DType::*, Op::*, testing::Kernel::*},
            };
            let (target, name) = (crate::checker::Target::$target, concat!(module_path!(), stringify!($name)));
            crate::checker::Checker::run(target, name, |checker, rng| $function(checker, rng $(, $argument)*));
        }
    };
}

/// The tests that every device takes.
macro_rules! suite {
    ($target:ident $attributes:tt) => {
        tests! { $target $attributes
            elements {
                u8_and_bool: every_op("U8", &[U8, Bool]),
                i8: every_op("I8", &[I8]),
                x16: every_op("X16", &[U16, I16]),
                x32: every_op("X32", &[U32, I32]),
                x64: every_op("X64", &[U64, I64]),
                f8: every_op("F8", &[F8E4M3, F8E5M2]),
                f16: every_op("F16", &[F16]),
                bf16: every_op("BF16", &[BF16]),
                f32: every_op("F32", &[F32]),
                f64: every_op("F64", &[F64]),
            }
            hard_data {
                small_integers: every_flavour(&[Bool, U8, I8, U16, I16]),
                large_integers: every_flavour(&[U32, I32, U64, I64]),
                f8: every_flavour(&[F8E4M3, F8E5M2]),
                f16: every_flavour(&[F16]),
                bf16: every_flavour(&[BF16]),
                f32: every_flavour(&[F32]),
                f64: every_flavour(&[F64]),
            }
            shapes {
                sizes_by_rows: boundary_sizes(Rows),
                sizes_by_boxes: boundary_sizes(Boxes),
                sizes_by_strided: boundary_sizes(Strided),
                axes_by_rows: axis_subsets(Rows),
                axes_by_boxes: axis_subsets(Boxes),
                axes_by_strided: axis_subsets(Strided),
                ranks_to_16: high_ranks(),
                misaligned: every_alignment(),
                splits: merge_trees(),
                empty: empty_axes(),
                many_outputs: many_short_outputs(),
                per_thread: per_thread_outputs(),
                transposed: transposed_results(),
                interleaved: interleaved_axes(),
                small: small_inputs(),
            }
            sample {
                sums: random_cases(&[Sum, Mean]),
                norms: random_cases(&[L1, L2, SumSq]),
                products: random_cases(&[Prod]),
                extremes: random_cases(&[Min, Max, AbsMax]),
                indices: random_cases(&[ArgMin, ArgMax]),
                logs: random_cases(&[LogSum, LogSumExp]),
                spreads: random_cases(&[Var, Std]),
                counts: random_cases(&[Any, All, CountNonzero]),
                fused: random_cases(&[MinMax, MeanVar, Stats]),
            }
            rounding {
                sum_near_ties: near_ties(Sum),
                mean_near_ties: near_ties(Mean),
                l1_near_ties: near_ties(L1),
                sumsq_near_ties: near_ties(SumSq),
                l2_near_ties: near_ties(L2),
                lone_ties: lone_near_ties(),
                sum_extremes: extreme_data(Sum),
                mean_extremes: extreme_data(Mean),
                l1_extremes: extreme_data(L1),
                sumsq_extremes: extreme_data(SumSq),
                l2_extremes: extreme_data(L2),
                non_finite: doubt_among_non_finite(),
                short_floats: long_sums_of_short_floats(),
            }
            fast_path {
                exact_ties: exact_ties_stay_fast(),
                centred_data: centred_data_stays_fast(),
            }
            slow_path {
                in_one_launch: small_inputs_take_one_launch(),
                within_rows: most_tiles_take_one_launch(Rows),
                within_boxes: most_tiles_take_one_launch(Boxes),
                within_strided: most_tiles_take_one_launch(Strided),
                per_thread: short_outputs_in_doubt(),
                after_rows: large_split_tiles_take_two(Rows),
                after_boxes: large_split_tiles_take_two(Boxes),
                after_strided: large_split_tiles_take_two(Strided),
                at_scale: much_doubt(),
                carries: full_digits(),
            }
            partials {
                any_op: any_split_of_any_op(),
                near_ties: near_ties_in_pieces(),
                long: long_pieces(),
                thin: thin_pieces_of_many_outputs(),
                distant_sizes: exact_pieces_of_distant_sizes(),
                sizes: partials_are_small(),
                mismatches: mismatches_are_refused(),
            }
            groups {
                u8_and_bool: every_op_in_groups("U8", &[U8, Bool]),
                i8: every_op_in_groups("I8", &[I8]),
                x16: every_op_in_groups("X16", &[U16, I16]),
                x32: every_op_in_groups("X32", &[U32, I32]),
                x64: every_op_in_groups("X64", &[U64, I64]),
                f8: every_op_in_groups("F8", &[F8E4M3, F8E5M2]),
                f16: every_op_in_groups("F16", &[F16]),
                bf16: every_op_in_groups("BF16", &[BF16]),
                f32: every_op_in_groups("F32", &[F32]),
                f64: every_op_in_groups("F64", &[F64]),
                by_offsets: random_groups(false),
                by_ids: random_groups(true),
                skewed: skewed_segments(),
                few_lengths: segments_of_few_lengths(),
                many: many_groups(),
                little_room: groups_in_little_room(),
                in_doubt: segments_in_doubt(),
                shuffled: shuffled_rows(),
                unchecked: unchecked_offsets(),
                refused: bad_groups(),
            }
            lists {
                every_op: every_op_on_lists(),
                random: random_lists(),
                in_doubt: lists_in_doubt(),
                sharded: sharded_lists(),
                by_hand: lists_by_hand(),
            }
            pairs {
                u8_and_bool: every_op_with_a_second("U8", &[U8, Bool]),
                i8: every_op_with_a_second("I8", &[I8]),
                x16: every_op_with_a_second("X16", &[U16, I16]),
                x32: every_op_with_a_second("X32", &[U32, I32]),
                x64: every_op_with_a_second("X64", &[U64, I64]),
                f8: every_op_with_a_second("F8", &[F8E4M3, F8E5M2]),
                f16: every_op_with_a_second("F16", &[F16]),
                bf16: every_op_with_a_second("BF16", &[BF16]),
                f32: every_op_with_a_second("F32", &[F32]),
                f64: every_op_with_a_second("F64", &[F64]),
                masks: hard_pairs(Mask),
                masked_rows: masks_of_rows(),
                weights: hard_pairs(Weights),
                operands: hard_pairs(Other),
                random: random_pairs(),
                in_pieces: pairs_in_pieces(),
                shapes: pair_shapes(),
                in_doubt: pairs_in_doubt(),
                by_hand: pairs_by_hand(),
                refused: bad_pairs(),
            }
            quantiles {
                bytes: every_method(&[Bool, U8, I8, F8E4M3, F8E5M2]),
                halves: every_method(&[U16, I16, F16, BF16]),
                words: every_method(&[U32, I32, F32]),
                doubles: every_method(&[U64, I64, F64]),
                hard_data: hard_quantiles(),
                lengths: quantiles_of_every_length(),
                random: random_quantiles(),
                many: many_quantiles(),
                interpolation: hard_interpolation(),
                streamed: streamed_quantiles(),
                by_hand: quantiles_by_hand(),
                refused: bad_quantiles(),
            }
            edge_cases {
                long_columns: long_constant_columns(),
                narrow_floats: narrow_floats_accumulate_wide(),
                range: nothing_overflows_midway(),
                ddof: vast_ddof(),
                cancellation: cancellation_loses_nothing(),
                correct_rounding: sums_are_rounded_once(),
                small_exponentials: small_exponentials_are_kept(),
                fused: fused_ops_by_hand(),
                ties: ties_go_by_logical_order(),
                non_finite: nans_and_infinities(),
                zeros: signed_zeros(),
                nothing: nothing_to_reduce(),
                integers: integers_stay_exact(),
                views: views_match_their_dense_copies(),
                past_32_bits: indices_pass_32_bits(),
            }
            errors {
                axes: bad_axes(),
                layouts: bad_layouts(),
                options: bad_options(),
            }
            same_bits {
                on_every_run_and_thread_count: repeated_runs(),
                on_every_device_and_layout: rearranged_rows(),
            }
        }
    };
}

mod cpu {
    suite!(Cpu []);

    tests! { Cpu []
        megabytes {
            quantiles: large_quantiles(),
        }
    }
}

mod emulator {
    suite!(Emulator []);
}

mod gpu {
    suite!(Gpu [#[ignore = "needs a GPU"]]);

    tests! { Gpu [#[ignore = "needs a GPU"]]
        megabytes {
            flat: default_plans(&[1_500_007], &[0]),
            long_rows: default_plans(&[267, 4096], &[1]),
            odd_rows: default_plans(&[199, 5003], &[1]),
            short_rows: default_plans(&[50_003, 17], &[1]),
            columns: default_plans(&[267, 4096], &[0]),
            few_columns: default_plans(&[330_011, 3], &[0]),
            leading_axes: default_plans(&[50, 81, 256], &[0, 1]),
            middle_axis: default_plans(&[37, 200, 129], &[1]),
            channels: default_plans(&[16, 20, 56, 56], &[0, 2, 3]),
            alternate_axes: default_plans(&[12, 31, 32, 9, 10], &[1, 3]),
            groups: large_groups(),
            pairs: large_pairs(),
            quantiles: large_quantiles(),
            quantiles_past_32_bits: ranks_pass_32_bits(),
            groups_in_parts: sort_in_parts(),
        }
        asynchronous {
            buffers: cust_buffers(),
            pointers: raw_pointers(),
            workspace_reuse: one_workspace_serves_many_plans(),
            threads_and_streams: threads_share_plans(),
            short_buffers: short_buffers_are_refused(),
            no_index: all_nan_gives_minus_one(),
            graph: graphs_replay(),
            groups_and_lists: several_inputs(),
            pairs: second_inputs(),
            quantiles: quantiles_on_a_stream(),
            larger_than_the_gpu: an_input_larger_than_the_gpu_streams(),
        }
        sanitizer {
            rows: kernel_family(Rows),
            boxes: kernel_family(Boxes),
            strided: kernel_family(Strided),
            small: kernel_family(Small),
            recompute: recompute_family(),
            partials: partial_family(),
            groups: groups_family(),
            lists: lists_in_doubt(),
            pairs: pairs_family(),
            quantiles: quantiles_family(),
        }
    }
}
