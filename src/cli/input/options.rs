//! The options that every command shares, and what they do to profiles.

use std::num::NonZeroUsize;
use std::slice;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::LoadRequest;
use super::labels::LabelsSeen;
use super::time::{TimeRange, TimeSpec};
use crate::cli::symbols::SymbolOptions;
use crate::cli::terminal;
use crate::profile::{Kind, Label, Origin, Pattern, Profile};
use crate::report::{HeaderLine, Topic, fold_runtime};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    shaping: Shaping,

    #[command(flatten)]
    pub symbols: SymbolOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Which profiles")]
pub struct Selection {
    /// From this time on: 10m (ago), 14:05 (local), or RFC 3339
    #[arg(long, value_name = "TIME")]
    since: Option<TimeSpec>,

    /// Up to this time
    #[arg(long, value_name = "TIME")]
    until: Option<TimeSpec>,

    /// Only this service. Repeat it to sum several
    #[arg(long, value_name = "NAME")]
    pub service: Vec<String>,

    /// Only this kind [default: cpu, if a folder has several]
    #[arg(long, ignore_case = true, value_parser = kind_parser())]
    pub kind: Option<Kind>,
}

#[derive(Args)]
#[command(next_help_heading = "Which samples and frames")]
struct Shaping {
    /// The sample type, by name or position [default: the profile's]
    #[arg(long, value_name = "TYPE", allow_negative_numbers = true)]
    sample_index: Option<String>,

    /// The heap at its highest point, rather than at the end
    #[arg(long, conflicts_with = "sample_index")]
    peak: bool,

    /// Only samples with this label. Repeat it for more keys, or for more values of one
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,

    /// Only samples with a function that has a match. A name from a report works as it is
    #[arg(long, value_name = "REGEX")]
    focus: Vec<String>,

    /// No samples with a function that has a match
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<String>,

    /// Remove functions that have a match from stacks, and keep what they called
    #[arg(long, value_name = "REGEX")]
    hide: Vec<String>,

    /// Remove functions whose whole name matches, with all that they called
    #[arg(long, value_name = "REGEX")]
    drop_frames: Option<String>,

    /// Exceptions to --drop-frames
    #[arg(long, value_name = "REGEX")]
    keep_frames: Option<String>,

    /// Fold away tokio's polling, thread start-up, catch_unwind and closure shims
    #[arg(long)]
    fold_runtime: bool,

    /// Keep only this many frames of a stack, the innermost
    #[arg(long, value_name = "FRAMES")]
    max_stack: Option<NonZeroUsize>,
}

fn kind_parser() -> impl TypedValueParser<Value = Kind> {
    let names = PossibleValuesParser::new(Kind::ALL.iter().map(|kind| kind.name()));
    names.try_map(|name| Kind::from_name(&name).ok_or("not a kind"))
}

pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').ok_or("expected KEY=VALUE, such as thread_name=main")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

impl Options {
    pub fn sample_index(&self) -> Option<&str> {
        self.shaping
            .sample_index
            .as_deref()
            .map(str::trim)
            .or(self.shaping.peak.then_some("peak_space"))
    }

    pub fn kind(&self) -> Option<Kind> {
        self.selection.kind.or(self.shaping.peak.then_some(Kind::Heap))
    }

    /// The values that `--label` asks of a key.
    pub fn values_of(&self, key: &str) -> Vec<&str> {
        self.shaping.label.iter().filter(|it| it.0 == key).map(|it| it.1.as_str()).collect()
    }

    pub fn forget_sample_index(&mut self) {
        self.shaping.sample_index = None;
    }

    pub fn time_range(&self) -> Result<TimeRange> {
        TimeRange::between(self.selection.since, self.selection.until)
    }
}

/// The shaping options, compiled.
pub(super) struct Shaper<'a> {
    shaping: &'a Shaping,
    applies_own_patterns: bool,
    labels: Vec<(String, String)>,
    labels_seen: Mutex<LabelsSeen>,
    /// The label that makes a side of a comparison.
    required: Option<(String, String)>,
    drop: Option<Pattern>,
    keep: Option<Pattern>,
    focus: Vec<Pattern>,
    ignore: Vec<Pattern>,
    hide: Vec<Pattern>,
}

impl<'a> Shaper<'a> {
    pub fn new(options: &'a Options, request: &LoadRequest<'_>) -> Result<Self> {
        let shaping = &options.shaping;
        let [drop, keep] = [&shaping.drop_frames, &shaping.keep_frames].map(|text| {
            text.as_deref().filter(|it| !it.is_empty()).map(Pattern::whole).transpose()
        });
        let (drop, keep) = (drop?, keep?);
        if drop.is_none() && keep.is_some() {
            terminal::warning("--keep-frames does nothing without --drop-frames");
        }
        let [focus, ignore, hide] = [&shaping.focus, &shaping.ignore, &shaping.hide]
            .map(|texts| texts.iter().map(|it| Pattern::anywhere(it)).collect::<Result<_, _>>());
        Ok(Self {
            shaping,
            applies_own_patterns: !(request.is_verbatim && drop.is_none()),
            labels: shaping.label.clone(),
            labels_seen: Mutex::default(),
            required: None,
            drop,
            keep,
            focus: focus?,
            ignore: ignore?,
            hide: hide?,
        })
    }

    /// The same options, but with only this value for this label.
    pub fn requiring(mut self, label: (String, String)) -> Self {
        self.labels.retain(|(key, _)| *key != label.0);
        self.labels.push(label.clone());
        Self { required: Some(label), ..self }
    }

    fn labels_seen(&self) -> MutexGuard<'_, LabelsSeen> {
        self.labels_seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For each label that was asked for and that no file had, a message that says what they have.
    /// It is an error for a side of a comparison, since a gate must not pass on nothing.
    pub fn absent_labels(&self) -> Result<Vec<String>> {
        let seen = self.labels_seen();
        match self.required.as_ref().and_then(|label| seen.explain_absence(label)) {
            Some(message) => bail!(message),
            None => Ok(self.labels.iter().filter_map(|it| seen.explain_absence(it)).collect()),
        }
    }

    /// The keys that were asked for and that a file has no one value of.
    pub fn keys_not_in(&self, origin: &Origin) -> Vec<String> {
        let keys = self.labels.iter().map(|(key, _)| key.clone());
        let has = |key: &str| {
            origin.labels.contains_key(key) || key == Label::PID && origin.pid.is_some()
        };
        keys.filter(|key| !has(key)).collect()
    }

    /// The options that are in force, for the header.
    pub fn describe(&self) -> Option<HeaderLine> {
        let Shaping { focus, ignore, hide, drop_frames, keep_frames, .. } = self.shaping;
        let mut words =
            Vec::from_iter(self.labels.iter().map(|(key, it)| format!("--label {key}={it}")));
        for (name, patterns) in [
            ("drop-frames", drop_frames.as_slice()),
            ("keep-frames", keep_frames.as_slice()),
            ("focus", focus),
            ("ignore", ignore),
            ("hide", hide),
        ] {
            words.extend(patterns.iter().map(|pattern| format!("--{name} '{pattern}'")));
        }
        words.extend(self.shaping.fold_runtime.then(|| "--fold-runtime".to_owned()));
        words.extend(self.shaping.max_stack.map(|frames| format!("--max-stack {frames}")));
        (!words.is_empty()).then(|| Topic::Filter.line(format!("Filters: {}", words.join(" "))))
    }

    /// What depends on the file itself: its own patterns, and its origin's labels. `None` if the
    /// labels rule out the whole file, so that its duration must not count either.
    pub fn apply_to_file(&self, mut profile: Profile, origin: &Origin) -> Result<Option<Profile>> {
        if self.applies_own_patterns {
            profile.apply_drop_frames().context("its drop_frames or keep_frames")?;
        }
        let wanted = &self.labels;
        if wanted.is_empty() {
            return Ok(Some(profile));
        }
        self.labels_seen().add(&profile, origin, wanted);
        let pid = origin.pid.map(|pid| (Label::PID.to_owned(), pid.to_string()));
        let is_ruled_out = |own: (String, String)| {
            wanted.iter().any(|(key, _)| *key == own.0) && !wanted.contains(&own)
        };
        let profile = profile.filter_labels(wanted);
        let is_irrelevant = profile.samples().len() == 0
            && origin.labels.clone().into_iter().chain(pid).any(is_ruled_out);
        Ok((!is_irrelevant).then_some(profile))
    }

    /// The patterns of `--focus` that match nothing in any of the profiles, if those have samples.
    pub fn unmatched(&self, profiles: &[&Profile]) -> Vec<String> {
        let profiles = || profiles.iter();
        let is_unmatched = |pattern: &&Pattern| {
            profiles().any(|profile| profile.samples().len() > 0)
                && profiles()
                    .all(|it| !it.matching_locations(slice::from_ref(pattern)).contains(&true))
        };
        self.focus.iter().filter(is_unmatched).map(|pattern| pattern.text().to_owned()).collect()
    }

    /// What goes by function names, and so is done once for all files.
    pub fn choose_samples(&self, profile: &mut Profile) {
        if let Some(drop) = &self.drop {
            let mut dropped = drop.functions(profile);
            let kept = self.keep.iter().flat_map(|keep| keep.functions(profile));
            dropped.iter_mut().zip(kept).for_each(|(dropped, kept)| *dropped &= !kept);
            *profile = profile.prune_functions(&dropped);
        }
        for (patterns, has_match) in [(&self.focus, true), (&self.ignore, false)] {
            if !patterns.is_empty() {
                *profile = profile.filter_functions(patterns, has_match);
            }
        }
    }

    pub fn remove_frames(&self, profile: &mut Profile) {
        if !self.hide.is_empty() {
            *profile = profile.hide_functions(&self.hide);
        }
        if self.shaping.fold_runtime {
            *profile = fold_runtime(profile);
        }
        if let Some(max_stack) = self.shaping.max_stack {
            *profile = profile.truncate(max_stack);
        }
    }
}
