//! A progress bar that appears only when work takes long, and only on a terminal.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const QUIET_AT_FIRST: Duration = Duration::from_millis(300);

/// The bar is wiped when this is dropped.
pub struct ProgressLine {
    bar: ProgressBar,
    started: Instant,
}

impl ProgressLine {
    pub fn new(what: &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}");
        let bar = ProgressBar::hidden().with_style(style.expect("the template is valid"));
        Self { bar: bar.with_message(what), started: Instant::now() }
    }

    pub fn set(&self, done: usize, of: usize) {
        if self.started.elapsed() < QUIET_AT_FIRST {
            return;
        }
        if self.bar.length().is_none() {
            self.bar.set_length(of as u64);
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_position(done as u64);
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
