//! A window in the form that its collector will accept, and draw right.

use std::borrow::Cow;

use super::labels;
use super::progress::ByteLimit;
use crate::export::fit::{Fitting, Relabeller};
use crate::export::settings::{CollectorSettings, Protocol};
use crate::export::snapshot::{Snapshot, plain_len};
use crate::profile::{Error, Gauge, Header, Profile, ValueType};

pub(super) struct Fitted<'a> {
    pub(super) snapshot: &'a Snapshot,
    /// The labels of the whole window, without the service.
    pub(super) labels: Vec<(String, String)>,
    pub(super) profile: Cow<'a, Profile>,
    is_changed: bool,
}

impl<'a> Fitted<'a> {
    /// `size` gives the bytes that the collector counts for a profile.
    pub(super) fn new(
        snapshot: &'a Snapshot,
        settings: &CollectorSettings,
        relabeller: &mut Relabeller,
        (size, limit): (fn(&Profile) -> usize, &mut ByteLimit),
    ) -> Result<Self, Error> {
        let (labels, protocol) = (labels::of_window(snapshot, settings), settings.protocol);
        let mut fitting = Fitting::new(snapshot.borrow_profile()?);
        // Parca goes by each window's own time, and can look names up itself.
        let may_reach_pyroscope = protocol != Protocol::Parca;
        let [late_start, early_end] = [Gauge::LateStart, Gauge::EarlyEnd].map(|gauge| {
            fitting.profile.header().gauge(gauge).filter(|_| may_reach_pyroscope).unwrap_or(0)
        });
        // Collectors add up the profiles of a step, so only the last window of a beat has its levels.
        let is_sent =
            |each: &ValueType| !if early_end > 0 { each.is_level() } else { each.is_peak() };
        fitting.apply(|profile| profile.with_types(is_sent));
        if late_start > 0 || early_end < 0 {
            put_on_its_beat(fitting.edit().header_mut(), late_start, early_end);
        }
        let room = labels::room_beside(labels.len(), protocol);
        fitting.apply(|profile| relabeller.relabel(profile, room));
        fitting.fold_to_samples(settings.limits.samples);
        if may_reach_pyroscope {
            fitting.name_every_frame();
        }
        let is_as_encoded = !fitting.is_changed && protocol != Protocol::Otlp;
        let bytes =
            if is_as_encoded { plain_len(snapshot.bytes()) } else { size(&fitting.profile) };
        let most_bytes = limit.for_window_of(bytes);
        if bytes > most_bytes {
            fitting.apply(|profile| profile.folded_by(size, most_bytes));
        }
        let Fitting { profile, is_changed } = fitting;
        Ok(Self { snapshot, labels, profile, is_changed })
    }

    /// The gzipped pprof file, which need not be made again if nothing was changed.
    pub(super) fn file(&self) -> Cow<'_, [u8]> {
        if self.is_changed {
            self.profile.encode_gzip().into()
        } else {
            self.snapshot.bytes().into()
        }
    }
}

/// Pyroscope counts a profile in the step of a graph in which it begins, so all of one beat begin with it.
fn put_on_its_beat(header: &mut Header, late_start: i64, early_end: i64) {
    // Two profiles of one millisecond would be taken for replicas.
    let shift = late_start - late_start / 512;
    header.time_nanos = header.time_nanos.saturating_sub(shift);
    header.duration_nanos =
        header.duration_nanos.saturating_add(shift).saturating_add(early_end.min(0));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::settings::Limits;
    use crate::profile::testing::{profile_of, stacks};

    const LIMITS: Limits = Limits { samples: 100, bytes: 2000, series: 10 };

    fn fit(snapshot: &Snapshot, protocol: Protocol) -> Fitted<'_> {
        let settings = CollectorSettings { protocol, limits: LIMITS, ..Default::default() };
        let (relabeller, limit) =
            (&mut Relabeller::new(LIMITS.series, protocol), &mut ByteLimit::new(LIMITS.bytes));
        Fitted::new(snapshot, &settings, relabeller, (Profile::encoded_len, limit)).unwrap()
    }

    #[test]
    fn a_window_that_fits_is_sent_as_it_is() {
        let snapshot = Snapshot::new(&profile_of(&["a b thread_name=main 1", "a span_id=ab 1"]));
        assert!(matches!(fit(&snapshot, Protocol::Pyroscope).file(), Cow::Borrowed(_)));
    }

    #[test]
    fn numbers_survive_only_where_the_collector_keeps_them() {
        let snapshot = Snapshot::new(&profile_of(&["a x-y=z tid=1 1", "a x-y=z tid=2 2"]));
        let sent = |protocol| stacks(&fit(&snapshot, protocol).profile);
        assert_eq!(sent(Protocol::Pyroscope), ["a x_y=z 3"]);
        assert_eq!(sent(Protocol::Otlp), ["a tid=1 x_y=z 1", "a tid=2 x_y=z 2"]);
    }

    #[test]
    fn long_names_are_folded_until_the_bytes_fit() {
        let lines: Vec<_> = (1..=50).map(|n| format!("main f{n}{} {n}", "x".repeat(200))).collect();
        let profile = profile_of(&lines.iter().map(String::as_str).collect::<Vec<_>>());
        let snapshot = Snapshot::new(&profile);
        let fitted = fit(&snapshot, Protocol::Pyroscope).profile;
        assert!((1000..=LIMITS.bytes).contains(&fitted.encode().len()));
        assert_eq!(fitted.total(0), profile.total(0));
        assert!(stacks(&fitted).contains(&lines[49]));
    }
}
