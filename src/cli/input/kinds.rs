//! Loading several kinds of profile side by side, for a report that uses whichever there are.

use std::path::Path;

use anyhow::Result;

use super::address::Address;
use super::loaded::Loaded;
use super::plan::NothingSelected;
use super::summary::Summary;
use crate::profile::Kind;
use crate::report::Event;

/// Each is known by the sample type that has its kind's name.
pub struct Kinds(Vec<(Kind, Loaded)>);

impl Kinds {
    /// `load` reads the `paths` for one kind, or for any. If there is none of the `wanted` kinds, the
    /// error is that of the first.
    pub(super) fn load(
        wanted: &[Kind],
        paths: &[impl AsRef<Path>],
        mut load: impl FnMut(Option<Kind>) -> Result<Loaded>,
    ) -> Result<Self> {
        let has_one_answer = |path: &Path| {
            let address = Address::of(path).and_then(Result::ok);
            path == Path::new("-") || address.is_some_and(|it| !it.offers_every_kind())
        };
        let asked = match paths.iter().any(|path| has_one_answer(path.as_ref())) {
            true => vec![None],
            false => wanted.iter().copied().map(Some).collect(),
        };
        let (mut found, mut absent) = (Vec::new(), None);
        for asked in asked {
            match load(asked) {
                Ok(mut loaded) => {
                    let has = |kind: &Kind| {
                        asked.is_none_or(|asked| asked == *kind)
                            && loaded.parts[0].profile.sample_index(Some(kind.name())).is_ok()
                    };
                    if let Some(kind) = wanted.iter().copied().find(has) {
                        loaded.selector = Some(kind.name().into());
                        found.push((kind, loaded));
                    }
                }
                Err(error) if error.is::<NothingSelected>() || Address::lacks(&error) => {
                    absent = absent.or(Some(error));
                }
                Err(error) => return Err(error),
            }
        }
        absent.filter(|_| found.is_empty()).map_or(Ok(Self(found)), Err)
    }

    /// In the order in which they were wanted.
    pub fn all(&self) -> Vec<&Loaded> {
        self.0.iter().map(|(_, loaded)| loaded).collect()
    }

    /// As [`Summary::describe`], of all together.
    pub fn describe(&self) -> String {
        let mut summary = Summary::default();
        self.0.iter().for_each(|(_, loaded)| summary.absorb(&loaded.summary));
        summary.describe()
    }

    pub fn get(&self, kind: Kind) -> Option<(&Loaded, Event<'_>)> {
        let (_, loaded) = self.0.iter().find(|(own, _)| *own == kind)?;
        Some((loaded, Event::new(&loaded.parts[0].profile, Some(kind.name())).ok()?))
    }

    /// Whether all the wall-clock time is the brief look at every thread that a dump has, or little more.
    pub fn lacks_wall(&self) -> bool {
        let duration = |loaded: &Loaded| loaded.parts[0].profile.header().duration_nanos;
        let longest = self.all().into_iter().map(duration).max().unwrap_or(0);
        self.get(Kind::Wall).is_none_or(|(wall, _)| duration(wall) < longest / 2)
    }

    /// Leaves the kinds that are a measure of some requests.
    pub fn keep_for_requests(&mut self) {
        let lacks_wall = self.lacks_wall();
        self.0.retain_mut(|(kind, loaded)| {
            let profile = &mut loaded.parts[0].profile;
            // A program that was stripped has only now been given its names.
            if *kind == Kind::Await {
                *profile = profile.with_await_chains();
            }
            profile.header().requests().count() > 0 && !(*kind == Kind::Wall && lacks_wall)
        });
    }
}
