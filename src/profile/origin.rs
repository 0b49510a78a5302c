//! Where a profile came from, as recorded in its comments.

use std::collections::BTreeMap;

use super::entities::Header;
use super::kind::Kind;
use super::model::Profile;
use crate::os::sort;

/// Who recorded a profile. Each part is one of the profile's comments, so it survives other tools.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The service's name: `service=NAME`.
    pub service: Option<String>,
    /// What was measured: `kind=cpu`.
    pub kind: Option<Kind>,
    /// The process id: `pid=N`.
    pub pid: Option<u32>,
    /// A random number that tells apart processes with the same pid: `process=HEX`. The files of
    /// version 0.1.0 have none.
    pub process: Option<u64>,
    /// The labels that hold for every sample, such as the host: `label:KEY=VALUE`.
    pub labels: BTreeMap<String, String>,
    /// Why a dump was written: `dump=REASON`. A snapshot has none.
    pub dump: Option<String>,
    /// What became of the window, unless another followed it: `window=last` and so on.
    pub window: Option<WindowState>,
}

/// What became of a process's latest window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum WindowState {
    /// The process was still adding to it.
    Open,
    /// The process ended without closing it, as when it is killed.
    Abandoned,
    /// The process closed it as it exited, or as it stopped the agent.
    Last,
}

impl WindowState {
    const ALL: [Self; 3] = [Self::Open, Self::Abandoned, Self::Last];

    fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Abandoned => "abandoned",
            Self::Last => "last",
        }
    }
}

impl Origin {
    /// The origin of what this process records, with no kind yet. A forked child's differs.
    #[cfg(sampling)]
    pub(crate) fn of_this_process(service: &str, labels: &BTreeMap<String, String>) -> Self {
        Self {
            service: Some(service.to_owned()),
            pid: Some(std::process::id()),
            process: Some(crate::os::random::process_id()),
            labels: labels.clone(),
            ..Self::default()
        }
    }
}

const SERVICE: &str = "service";
const KIND: &str = "kind";
const PID: &str = "pid";
const PROCESS: &str = "process";
const DUMP: &str = "dump";
const WINDOW: &str = "window";
const LABEL_PREFIX: &str = "label:";

fn origin_part(comment: &str) -> Option<(&str, &str)> {
    comment.split_once('=').filter(|(key, _)| {
        [SERVICE, KIND, PID, PROCESS, DUMP, WINDOW].contains(key) || key.starts_with(LABEL_PREFIX)
    })
}

impl Profile {
    /// Who recorded this profile. After a merge, a part on which the sources differ is absent.
    pub fn origin(&self) -> Origin {
        let mut parts =
            Vec::from_iter(self.header.comments.iter().filter_map(|it| origin_part(it)));
        sort::by(&mut parts, Ord::cmp);
        parts.dedup();
        let agreed = || parts.chunk_by(|a, b| a.0 == b.0).filter(|all| all.len() == 1).flatten();
        let part = |key| agreed().find(|part| part.0 == key).map(|part| part.1);
        let mut labels = BTreeMap::new();
        labels.extend(agreed().filter_map(|&(key, value)| {
            Some((key.strip_prefix(LABEL_PREFIX)?.to_owned(), value.to_owned()))
        }));
        Origin {
            service: part(SERVICE).map(str::to_owned),
            kind: part(KIND).and_then(Kind::from_name),
            pid: part(PID).and_then(|pid| pid.parse().ok()),
            process: part(PROCESS).and_then(|id| u64::from_str_radix(id, 16).ok()),
            labels,
            dump: part(DUMP).map(str::to_owned),
            window: WindowState::ALL.into_iter().find(|state| part(WINDOW) == Some(state.name())),
        }
    }

    /// The comments that are not part of the origin.
    pub(crate) fn remarks(&self) -> impl Iterator<Item = &str> {
        self.header.comments.iter().map(String::as_str).filter(|text| origin_part(text).is_none())
    }

    /// Replaces the origin, and leaves the other comments. A `=` in a label's key becomes `_`.
    pub fn set_origin(&mut self, origin: &Origin) {
        self.header.set_origin(origin);
    }

    /// Says of an open window that its process has gone.
    pub(crate) fn mark_abandoned(&mut self) {
        self.set_origin(&Origin { window: Some(WindowState::Abandoned), ..self.origin() });
        let warning = "warning: a process ended without closing its window, as when it is killed \
                       or crashes, so up to its last second is missing";
        self.header.comments.push(warning.into());
    }
}

impl Header {
    pub(crate) fn set_origin(&mut self, origin: &Origin) {
        let comments = &mut self.comments;
        comments.retain(|comment| origin_part(comment).is_none());
        comments.extend(origin.service.iter().map(|service| format!("{SERVICE}={service}")));
        comments.extend(origin.kind.map(|kind| format!("{KIND}={kind}")));
        comments.extend(origin.pid.map(|pid| format!("{PID}={pid}")));
        comments.extend(origin.process.map(|id| format!("{PROCESS}={id:016x}")));
        for (key, value) in &origin.labels {
            comments.push(format!("{LABEL_PREFIX}{}={value}", key.replace('=', "_")));
        }
        comments.extend(origin.dump.iter().map(|reason| format!("{DUMP}={reason}")));
        comments.extend(origin.window.map(|state| format!("{WINDOW}={}", state.name())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile_of;

    fn origin(pid: u32, host: &str) -> Origin {
        Origin {
            service: Some("shop".into()),
            kind: Some(Kind::Cpu),
            pid: Some(pid),
            process: Some(0xab),
            labels: [("host".into(), host.into()), ("query".into(), "a=b".into())].into(),
            dump: Some("signal".into()),
            window: Some(WindowState::Last),
        }
    }

    #[test]
    fn is_written_as_comments_beside_the_others() {
        let mut profile = profile_of(&[]);
        profile.header_mut().comments = vec!["note=kept".into(), "pid=1".into()];
        profile.set_origin(&origin(7, "web"));
        assert_eq!(
            profile.header().comments.join(" "),
            "note=kept service=shop kind=cpu pid=7 process=00000000000000ab \
             label:host=web label:query=a=b dump=signal window=last"
        );
        assert_eq!(profile.origin(), origin(7, "web"));
        assert_eq!(profile.remarks().collect::<Vec<_>>(), ["note=kept"]);
    }

    #[test]
    fn a_merge_keeps_only_what_its_sources_agree_on() {
        let sources = [(1, "a"), (2, "b"), (1, "a")].map(|(pid, host)| {
            let mut profile = profile_of(&[]);
            profile.set_origin(&origin(pid, host));
            profile
        });
        let mut expected = Origin { pid: None, ..origin(1, "a") };
        expected.labels.remove("host");
        assert_eq!(Profile::merge(&sources).unwrap().origin(), expected);
    }
}
