//! CPU profiles in the form that assertions want.

use std::collections::BTreeMap;
use std::fmt;

use pilotlight::profile::{Label, Marker, Profile, Sample};

/// One sample of a profile.
#[derive(Clone, Debug)]
pub struct Stack {
    /// Root first, with inlined functions, and without the marker. `?` for a frame with no name.
    pub functions: Vec<String>,
    /// Physical frames.
    pub depth: usize,
    pub marker: Option<Marker>,
    pub thread: String,
    pub labels: BTreeMap<String, String>,
    pub seconds: f64,
}

impl Stack {
    fn of(profile: &Profile, sample: Sample<'_>) -> Self {
        let marker = sample.stack.last().and_then(|&root| profile.marker(root));
        let frames = &sample.stack[..sample.stack.len() - usize::from(marker.is_some())];
        let names = |&frame| match profile.location(frame).lines {
            [] => vec!["?"],
            lines => lines.iter().map(|line| profile.function_name(line.function)).collect(),
        };
        let thread = profile.label(sample.labels, Label::THREAD_NAME);
        Self {
            functions: frames.iter().flat_map(names).rev().map(str::to_owned).collect(),
            depth: frames.len(),
            marker,
            thread: thread.map(|name| profile.label_text(name).into_owned()).unwrap_or_default(),
            labels: (sample.labels.iter())
                .map(|label| {
                    (profile.string(label.key).into(), profile.label_text(label.value).into())
                })
                .collect(),
            seconds: sample.values[sample.values.len() - 1] as f64 / 1e9,
        }
    }

    /// Whether it passes through the function whose name, without its module, is `name`.
    pub fn has(&self, name: &str) -> bool {
        self.has_chain(&[name])
    }

    /// Whether it passes through these functions, each called directly by the one before.
    pub fn has_chain(&self, names: &[&str]) -> bool {
        let is = |(function, name): (&String, &&str)| {
            function.strip_suffix(name).is_some_and(|path| path.is_empty() || path.ends_with("::"))
        };
        self.functions.windows(names.len()).any(|run| run.iter().zip(names).all(is))
    }

    /// The value of a label, or nothing.
    pub fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    /// Whether it reaches its thread's root.
    pub fn is_whole(&self) -> bool {
        self.marker.is_none()
    }
}

/// It displays as its heaviest stacks, for the message of a failed assertion.
pub struct Recorded {
    pub stacks: Vec<Stack>,
    has_task_clocks: bool,
}

impl Recorded {
    pub fn of<'a>(profiles: impl IntoIterator<Item = &'a Profile>) -> Self {
        let stacks =
            |profile: &'a Profile| profile.samples().map(|sample| Stack::of(profile, sample));
        let profiles = Vec::from_iter(profiles);
        let mut comments = profiles.iter().flat_map(|profile| &profile.header().comments);
        let has_task_clocks = comments.any(|comment| comment.starts_with("clock: task"));
        Self { stacks: profiles.into_iter().flat_map(stacks).collect(), has_task_clocks }
    }

    pub fn only(&self, wanted: impl Fn(&Stack) -> bool) -> Self {
        Self {
            stacks: self.stacks.iter().filter(|stack| wanted(stack)).cloned().collect(),
            ..*self
        }
    }

    /// CPU seconds in all. The agent books what it did not sample as `[unsampled]`, so the total of
    /// a whole profile is right even with no samples: assert on [`under`](Self::under) as well.
    pub fn total(&self) -> f64 {
        self.stacks.iter().map(|stack| stack.seconds).sum()
    }

    /// CPU seconds in and below a function.
    pub fn under(&self, name: &str) -> f64 {
        self.only(|stack| stack.has(name)).total()
    }

    /// CPU seconds below a marker root.
    pub fn marked(&self, marker: Marker) -> f64 {
        self.only(|stack| stack.marker == Some(marker)).total()
    }

    /// Asserts that the samples under `function` add up to the `seconds` that it ran, in `runs`
    /// unbroken runs on threads that were sampled at `hertz`.
    ///
    /// A thread's samples are evenly spaced, so each end of a run is off by less than a period and a
    /// kernel tick, which is at most 10 ms. These errors are independent, and the tolerance is four
    /// standard deviations of their sum.
    ///
    /// A task clock also skips the periods that happen to end in the kernel, up to one in 50 on a
    /// crowded machine. Their number has a Poisson distribution.
    #[track_caller]
    pub fn assert_ran(&self, function: &str, seconds: f64, runs: u32, hertz: u32) {
        let variance_of_an_end = (f64::from(hertz).powi(-2) + 0.01_f64.powi(2)) / 12.0;
        let of_skips = if self.has_task_clocks { seconds / 50.0 / f64::from(hertz) } else { 0.0 };
        let tolerance = 4.0 * (2.0 * f64::from(runs) * variance_of_an_end + of_skips).sqrt();
        let sampled = self.under(function);
        println!("{function}: {sampled:.4} s against {seconds:.4} ± {tolerance:.4}");
        assert!(tolerance < seconds / 2.0, "{function} runs too briefly to be judged");
        assert!((sampled - seconds).abs() <= tolerance, "{function} has {sampled} s\n{self}");
    }

    /// Asserts that at least `least` of the time, which must be some, is in such stacks.
    #[track_caller]
    pub fn assert_share(&self, what: &str, least: f64, wanted: impl Fn(&Stack) -> bool) {
        let share = self.only(&wanted).total() / self.total();
        println!("{what}: {:.2}% of {:.2} s", share * 100.0, self.total());
        assert!(
            share >= least,
            "{what}: {share:.4} is under {least}; the rest:\n{}",
            self.only(|stack| !wanted(stack))
        );
    }
}

impl fmt::Display for Recorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sums = BTreeMap::<String, f64>::new();
        for Stack { functions, marker, thread, seconds, .. } in &self.stacks {
            let innermost = functions[functions.len().saturating_sub(6)..].join(" > ");
            *sums
                .entry(format!("{thread} {} {innermost}", marker.map_or("", Marker::name)))
                .or_default() += seconds;
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by(|a, b| b.1.total_cmp(&a.1));
        sums.iter()
            .take(12)
            .try_for_each(|(stack, seconds)| writeln!(f, "{seconds:8.3} s  {stack}"))
    }
}
