//! The table of kinds: all that files, settings, collectors and scrapers know of each kind of
//! profile. A new kind is one more row here, and a source.

use std::fmt;

use super::entities::ValueType;

/// One row. A value type is its name and its unit.
struct Facts {
    /// In settings and file names. It cannot hold a `-`.
    name: &'static str,
    /// The sample types that tell what happened during a window. They add up over time.
    flows: &'static [(&'static str, &'static str)],
    /// The sample types that tell how things stood at a window's end.
    levels: &'static [(&'static str, &'static str)],
    /// Whether the levels are what it is mainly about. Those that are come last.
    is_about_levels: bool,
    period_type: (&'static str, &'static str),
    /// The `__name__` under which Pyroscope and Parca list it.
    #[cfg_attr(not(feature = "push"), allow(dead_code))]
    collector_name: &'static str,
    /// Its paths below `/debug/pprof`, each with the sample type that a viewer opens on.
    #[cfg_attr(not(feature = "pull"), allow(dead_code))]
    pull_paths: &'static [(&'static str, &'static str)],
}

/// The levels that hold at the heap's highest point in a window, and not at its end.
pub(super) const PEAK: [(&str, &str); 2] = [("peak_objects", "count"), ("peak_space", "bytes")];

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident => $facts:expr,)*) => {
        /// What a profile measures.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Kind {
            $($(#[$doc])* $kind,)*
        }

        impl Kind {
            /// Every kind.
            pub(crate) const ALL: &[Self] = &[$(Self::$kind),*];

            fn facts(self) -> &'static Facts {
                match self {
                    $(Self::$kind => &$facts,)*
                }
            }
        }
    };
}

kinds! {
    /// Time on a CPU.
    Cpu => Facts {
        name: "cpu",
        flows: &[("samples", "count"), ("cpu", "nanoseconds")],
        levels: &[],
        is_about_levels: false,
        period_type: ("cpu", "nanoseconds"),
        collector_name: "process_cpu",
        pull_paths: &[("profile", "cpu")],
    },
    /// Elapsed time, running or not.
    Wall => Facts {
        name: "wall",
        flows: &[("wall", "nanoseconds")],
        levels: &[],
        is_about_levels: false,
        period_type: ("wall", "nanoseconds"),
        collector_name: "wall",
        pull_paths: &[("wall", "wall")],
    },
    /// Memory allocated and in use.
    Heap => Facts {
        name: "heap",
        flows: &[("alloc_objects", "count"), ("alloc_space", "bytes")],
        levels: &[("inuse_objects", "count"), ("inuse_space", "bytes"), PEAK[0], PEAK[1]],
        is_about_levels: true,
        period_type: ("space", "bytes"),
        collector_name: "memory",
        pull_paths: &[("heap", "inuse_space"), ("allocs", "alloc_space")],
    },
    /// The time that async tasks wait, and the waits that are still open.
    Await => Facts {
        name: "await",
        flows: &[("await", "nanoseconds")],
        levels: &[("open_waits", "count")],
        is_about_levels: false,
        period_type: ("await", "nanoseconds"),
        collector_name: "await",
        pull_paths: &[("await", "await")],
    },
}

impl Kind {
    /// The mean bytes between heap samples, from the first allocation until the settings say otherwise.
    pub(crate) const HEAP_INTERVAL: u32 = 512 << 10;

    /// The kind that is meant where none is named.
    pub(crate) const DEFAULT: Self = Self::ALL[0];

    /// The word that settings and file names use, such as `cpu`.
    pub fn name(self) -> &'static str {
        self.facts().name
    }

    /// The kind with this name, in any letter case.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    /// The kind that has a sample type of this name. Any profile may have `samples`.
    #[cfg(feature = "cli")]
    pub(crate) fn from_sample_type(name: &str) -> Option<Self> {
        let has_it = |kind: &Self| kind.sample_types().iter().any(|each| each.name == name);
        Self::ALL.iter().copied().find(has_it).filter(|_| name != "samples")
    }

    /// The names of all kinds, for a message.
    pub(crate) fn names(separator: &str) -> String {
        Vec::from_iter(Self::ALL.iter().map(|kind| kind.name())).join(separator)
    }

    /// What each value of a sample measures.
    pub(crate) fn sample_types(self) -> Vec<ValueType> {
        let Facts { flows, levels, is_about_levels, .. } = *self.facts();
        let (first, last) = if is_about_levels { (flows, levels) } else { (levels, flows) };
        first.iter().chain(last).map(|&(name, unit)| ValueType::new(name, unit)).collect()
    }

    /// The sample type that a viewer should open on, unless that is the last.
    #[cfg(sampling)]
    pub(crate) fn default_sample_type(self) -> Option<&'static str> {
        self.is_about_levels().then(|| self.facts().pull_paths[0].1)
    }

    /// What the distance between two samples is measured in.
    #[cfg_attr(not(any(sampling, feature = "push", feature = "pull")), allow(dead_code))]
    pub(crate) fn period_type(self) -> ValueType {
        let (name, unit) = self.facts().period_type;
        ValueType::new(name, unit)
    }

    /// Whether any of its sample types is a [level](ValueType::is_level).
    #[cfg(feature = "push")]
    pub(crate) fn has_levels(self) -> bool {
        !self.facts().levels.is_empty()
    }

    /// Whether scrapers get it as they get Go's heap profile: at once, with its flows since the start.
    pub(crate) fn is_about_levels(self) -> bool {
        self.facts().is_about_levels
    }

    #[cfg(feature = "push")]
    pub(crate) fn collector_name(self) -> &'static str {
        self.facts().collector_name
    }

    /// Every path below `/debug/pprof` that serves a kind, and the sample type shown there.
    #[cfg(feature = "pull")]
    pub(crate) fn pull_paths() -> impl Iterator<Item = (&'static str, Self, &'static str)> {
        Self::ALL.iter().flat_map(|&kind| {
            kind.facts().pull_paths.iter().map(move |&(path, shown)| (path, kind, shown))
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ValueType {
    /// Whether it tells how things stood at the end of a profile's time, as `inuse_space` does,
    /// rather than what happened during it.
    pub(crate) fn is_level(&self) -> bool {
        Kind::ALL.iter().flat_map(|kind| kind.facts().levels).any(|(name, _)| *name == self.name)
    }

    /// Whether it is a level that tells how things stood at their highest, rather than at the end.
    pub(crate) fn is_peak(&self) -> bool {
        PEAK.iter().any(|(name, _)| *name == self.name)
    }
}
