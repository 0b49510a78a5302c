//! The two sides of a comparison: what an argument stands for, and which builds to compare.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::LoadRequest;
use super::loaded::{Loaded, Part};
use super::options::{Options, Shaper, parse_label};
use super::summary::Summary;
use super::time::{TimeRange, time_range_in};
use crate::profile::Measures;
use crate::report::Topic;

/// What an argument of `diff`, or `--base`, stands for.
pub enum Side {
    Path(PathBuf),
    /// `20m..10m`, of the inputs.
    Times(TimeRange),
    /// `version=1`, of the inputs.
    Label((String, String)),
}

impl Side {
    /// A file that exists is always a path.
    pub fn of(argument: &Path) -> Result<Self> {
        let label = argument.to_str().and_then(|text| parse_label(text).ok());
        let is_key = |key: &str| !key.is_empty() && !key.contains(['/', '\\']);
        if let Some(label) = label.filter(|(key, _)| is_key(key) && !argument.exists()) {
            return Ok(Self::Label(label));
        }
        Ok(time_range_in(argument).transpose()?.map_or(Self::Path(argument.into()), Self::Times))
    }
}

impl Options {
    /// Loads one side of a comparison. A time range or a label is taken from `paths`, and a label
    /// or a path only `within` a range.
    pub fn load_side(
        &self,
        side: &Path,
        within: TimeRange,
        paths: &[PathBuf],
        request: &LoadRequest<'_>,
    ) -> Result<Loaded> {
        let shaper = Shaper::new(self, request)?;
        match Side::of(side)? {
            Side::Path(path) => self.load(&[path], within, &shaper, request),
            Side::Times(range) => self.load(paths, range, &shaper, request),
            Side::Label(label) => self.load(paths, within, &shaper.requiring(label), request),
        }
    }

    /// Loads the build before the newest, and the newest. A build is as new as its first profile.
    pub fn load_builds(&self, paths: &[PathBuf], request: &LoadRequest<'_>) -> Result<[Loaded; 2]> {
        let shaper = Shaper::new(self, request)?;
        let request = LoadRequest { builds_apart: true, ..request.clone() };
        let mut by_build = BTreeMap::<_, (Vec<Part>, Summary)>::new();
        for part in self.read(paths, self.time_range()?, &shaper, &request)?.0 {
            let Some(build) = part.summary.builds.first().cloned() else { continue };
            let (parts, summary) = by_build.entry(build).or_default();
            summary.absorb(&part.summary);
            parts.push(part);
        }
        let mut builds = Vec::from_iter(by_build);
        builds.sort_by_key(|(_, (_, summary))| summary.time.as_ref().map(|time| time.start));
        let [base, new] = match (builds.pop(), builds.pop()) {
            (Some(new), Some(base)) => [base, new],
            (Some((only, _)), None) => bail!("the profiles are all of build {only}; {OTHER_SIDES}"),
            (None, _) => bail!("the profiles do not say which build they are of; {OTHER_SIDES}"),
        };
        drop(builds);
        let [base, new] = [base, new].map(|(build, (parts, summary))| {
            let mut loaded = self.shape(parts, summary, &shaper, &request)?;
            let version = loaded.summary.labels.get("version").and_then(|values| values.first());
            let version = version.map(|version| format!(", version={version}")).unwrap_or_default();
            loaded.notes.insert(0, Topic::Basis.line(format!("Build {build}{version}")));
            anyhow::Ok(loaded)
        });
        Ok([base?, new?])
    }
}

const OTHER_SIDES: &str = "name two files, times or labels to compare, as in `diff 20m..10m 10m..`";

impl Loaded {
    /// Brings both sides of a comparison to the sample types and units that they have in common.
    /// Sides that have none stay as they are, for the comparison to refuse.
    pub fn align(&mut self, other: &mut Self) -> Result<()> {
        for (ours, theirs) in self.parts.iter_mut().zip(&mut other.parts) {
            let [own, others] = [&ours.profile, &theirs.profile].map(Measures::of);
            if let Some(common) = others.common(&own).filter(|_| own != others) {
                ours.convert(&common)?;
                theirs.convert(&common)?;
            }
        }
        Ok(())
    }
}
