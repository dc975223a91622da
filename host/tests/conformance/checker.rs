//! Runs cases on a device and gathers what goes wrong, so that one run reports several faults.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use fastrand::Rng;
use warpfold::testing::{Strategy, Trace, entry_names, reduce_traced};
use warpfold::{Device, Tensor};

use crate::case::Case;
use crate::reference::accuracy::Allowed;

const FAILURES_SHOWN: usize = 6;

/// Whether some output's rounding is in doubt, so that it is summed again, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Path {
    Fast,
    Slow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Cpu,
    Emulator,
    Gpu,
}

impl Target {
    pub fn device(self) -> Device {
        static GPU: LazyLock<warpfold::Result<Device>> = LazyLock::new(|| Device::gpu(0));
        match self {
            Self::Cpu => Device::cpu(),
            Self::Emulator => Device::emulator(),
            Self::Gpu => GPU.as_ref().expect("this test needs a GPU").clone(),
        }
    }

    pub fn reduce(self, case: &Case, strategy: Strategy) -> warpfold::Result<(Tensor, Trace)> {
        reduce_traced(&self.device(), case.tensor(), &case.request.reduction(), strategy)
    }
}

pub struct Checker {
    pub target: Target,
    /// The entries that were launched.
    pub entries: BTreeSet<&'static str>,
    /// What the device did in the latest run.
    pub last: Trace,
    slow_runs: usize,
    runs: usize,
    failures: usize,
    /// One report for each op, input type and entry.
    reports: Vec<(String, String)>,
}

impl Checker {
    /// Runs `test`, and fails if any of its checks did. The seed comes from `name` and `target`.
    pub fn run(target: Target, name: &str, test: impl FnOnce(&mut Self, &mut Rng)) {
        // Without its device a test fails here, once, and not at every case.
        target.device();
        let mix = |seed: u64, byte: u8| seed.wrapping_mul(31).wrapping_add(byte.into());
        let mut rng = Rng::with_seed(name.bytes().fold(target as u64, mix));
        let mut checker = Self {
            target,
            entries: BTreeSet::new(),
            last: Trace::default(),
            slow_runs: 0,
            runs: 0,
            failures: 0,
            reports: Vec::new(),
        };
        test(&mut checker, &mut rng);
        let Self { runs, failures, reports, .. } = checker;
        let shown: Vec<&str> = reports.iter().take(FAILURES_SHOWN).map(|kind| &*kind.1).collect();
        let (kinds, shown) = (reports.len(), shown.join("\n\n"));
        assert!(failures == 0, "{failures} of {runs} checks failed, of {kinds} kinds:\n\n{shown}");
        assert!(runs > 0, "nothing was checked");
    }

    /// Holds `case` to the reference under each strategy.
    pub fn check(&mut self, case: &Case, strategies: &[Strategy]) {
        self.check_against(case, case.expected().as_deref(), strategies);
    }

    pub fn check_against(
        &mut self,
        case: &Case,
        expected: Option<&[Allowed]>,
        strategies: &[Strategy],
    ) {
        for &strategy in strategies {
            let outcome = catch_unwind(AssertUnwindSafe(|| self.target.reduce(case, strategy)));
            let (verdict, trace) = match outcome {
                Ok(Ok((result, trace))) => (case.judge(Ok(&result), expected), trace),
                Ok(Err(error)) => (case.judge(Err(&error), expected), Trace::default()),
                Err(_) => (Err("a panic, printed above".into()), Trace::default()),
            };
            let kind = format!("{} of {} {:?}", case.request.op, case.dtype, trace.entries);
            let Strategy { kernel, parts, fan_in, box_bytes, .. } = strategy;
            let forced =
                format!("kernel {kernel:?}, parts {parts:?}, fan-in {fan_in:?}, box {box_bytes:?}");
            self.record(kind, verdict.map_err(|why| format!("{why}\n  {case}\n  {forced}")));
            self.note(trace);
        }
    }

    /// Remembers what the device did in a run.
    pub fn note(&mut self, trace: Trace) {
        self.entries.extend(&trace.entries);
        self.slow_runs += usize::from(trace.recomputed != 0);
        self.last = trace;
    }

    /// Fails for each entry that has not run, of these `kernels` and this `class` of element, or of any.
    pub fn require_entries(&mut self, class: &str, kernels: &[&str]) {
        let is_wanted = |name: &&str| {
            (class.is_empty() || name.contains(&format!("_{class}_")))
                && kernels.iter().any(|kernel| {
                    name.strip_suffix(kernel).is_some_and(|rest| !rest.ends_with("_pair_"))
                })
        };
        for name in entry_names().into_iter().filter(is_wanted) {
            let ran = self.target == Target::Cpu || self.entries.contains(name);
            self.record(name.into(), if ran { Ok(()) } else { Err("never ran".into()) });
        }
    }

    /// How many random cases to draw, if the emulator has time for so many.
    pub fn rounds(&self, emulated: usize) -> usize {
        if self.target == Target::Emulator { emulated } else { 3 * emulated }
    }

    /// As [`check`](Self::check), and each run must take `path`.
    pub fn check_path(&mut self, path: Path, case: &Case, strategies: &[Strategy]) {
        let expected = case.expected();
        for &strategy in strategies {
            let run =
                |checker: &mut Self| checker.check_against(case, expected.as_deref(), &[strategy]);
            self.takes(path, format!("{case}\n  {strategy:?}"), run);
        }
    }

    /// Runs `checks`, of which some must take the slow path, or none.
    pub fn takes(&mut self, path: Path, what: String, checks: impl FnOnce(&mut Self)) {
        let before = self.slow_runs;
        checks(self);
        let taken = if self.slow_runs > before { Path::Slow } else { Path::Fast };
        let kind = format!("{taken:?} path {:?}", self.last.entries);
        self.record(
            kind,
            if taken == path { Ok(()) } else { Err(format!("not {path:?}: {what}")) },
        );
    }

    /// Counts a check. Of the failures of one `kind`, the first is reported.
    pub fn record(&mut self, kind: String, verdict: Result<(), String>) {
        self.runs += 1;
        if let Err(why) = verdict {
            self.failures += 1;
            if self.reports.iter().all(|(seen, _)| *seen != kind) {
                let report = format!("{kind}: {why}");
                self.reports.push((kind, report));
            }
        }
    }
}
