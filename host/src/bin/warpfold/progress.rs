//! A progress bar on stderr, if that is a terminal and the work turns out to be long.

use std::sync::Once;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(500);
const TEMPLATE: &str = "{wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left";

/// It erases itself when dropped.
pub struct Progress {
    bar: ProgressBar,
    shown: Once,
}

impl Progress {
    pub fn new(total_bytes: u64) -> Self {
        let bar = ProgressBar::with_draw_target(Some(total_bytes), ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(TEMPLATE).expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, shown: Once::new() }
    }

    pub fn add(&self, bytes: u64) {
        if !self.shown.is_completed() && self.bar.elapsed() > PATIENCE {
            self.shown.call_once(|| self.bar.set_draw_target(ProgressDrawTarget::stderr()));
        }
        self.bar.inc(bytes);
    }
}
