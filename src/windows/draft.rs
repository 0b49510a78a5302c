//! A profile that is being made: sites become samples, and their addresses locations that wait for names.

use std::sync::Arc;

use foldhash::HashMap;

use super::settings::KindSettings;
use crate::image::{ImageId, LoadedImage, RuntimeAddress};
use crate::os::{pace, sort};
use crate::profile::{
    Builder, Function, Header, Label, Line, LocationId, Mapping, MappingId, Profile, ValueType,
};
use crate::symbolize::{Effort, Symbolizer, Unnamed};
use crate::tally::{LongPoll, RunState, Site, Stack, Tally, Weight};

/// Which of a kind's sample types a weight goes to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Column {
    Flow,
    Level,
    Peak,
}

pub(super) struct Draft {
    builder: Builder,
    locations: Locations,
    /// For each sample type, also whether it is a count.
    columns: Vec<(Column, bool)>,
    /// For time, the count is that of periods.
    period: Option<u64>,
    /// Of the flows so far, so that the errors of rounding to periods do not add up.
    total: u64,
    stack: Vec<LocationId>,
    values: Vec<i64>,
    /// Those of each site, with its stack left out.
    labels: HashMap<Site, Vec<Label>>,
}

impl Draft {
    /// `is_named` tells whether the program's addresses will get names.
    pub(super) fn new(
        recorded: KindSettings,
        program: Option<&Arc<LoadedImage>>,
        is_named: bool,
    ) -> Self {
        let KindSettings { kind, period } = recorded;
        let types = kind.sample_types();
        let column = |it: &ValueType| match it.is_level() {
            true if it.is_peak() => Column::Peak,
            true => Column::Level,
            false => Column::Flow,
        };
        let columns = types.iter().map(|it| (column(it), it.unit == "count")).collect();
        let (mut builder, mut locations) = (Builder::new(types), Locations::default());
        let header = builder.header_mut();
        (header.period_type, header.period) = (kind.period_type(), period.cast_signed());
        header.default_sample_type = kind.default_sample_type().unwrap_or_default().into();
        let period = (header.period_type.unit == "nanoseconds").then_some(period.max(1));
        // Readers take the first mapping for the program's, whether or not it was sampled.
        if let Some(program) = program
            && let Some((code, _)) = program.code().next()
            && let Some(mapping) = locations.mapping(&mut builder, program, code.start)
        {
            // pprof keeps the flags of the first file that it merges, even if that has no address of the
            // program. Without this one it would replace the names in all the others by its own.
            builder.edit_symbols(|editor| editor.mapping_mut(mapping).has_functions = is_named);
        }
        let (total, stack, values, labels) = Default::default();
        Self { builder, locations, columns, period, total, stack, values, labels }
    }

    pub(super) fn header_mut(&mut self) -> &mut Header {
        self.builder.header_mut()
    }

    pub(super) fn profile(&self) -> &Profile {
        self.builder.profile()
    }

    pub(super) fn add(&mut self, column: Column, tally: &Tally) {
        // Stacks that are alike compress better side by side.
        let mut sites = Vec::from_iter(tally.iter().map(|entry| (entry.0.stack.sort_key(), entry)));
        sort::by_key(&mut sites, |&(key, _)| key);
        for (_, (site, weight)) in sites {
            let before = self.total;
            self.total = before.saturating_add(weight.amount);
            let count = self.count(weight, self.total) - self.count(Weight::default(), before);
            let count = if weight.objects == 0 { count } else { weight.objects.cast_signed() };
            self.sample(site, column, weight.amount.cast_signed(), count);
        }
    }

    /// Adds what turns the samples of `earlier` into those of `later`.
    pub(super) fn add_change(&mut self, column: Column, earlier: &Tally, later: &Tally) {
        for (site, weights) in later.changes_from(earlier) {
            let [then, now] =
                weights.map(|it| [it.amount.cast_signed(), self.count(it, it.amount)]);
            self.sample(site, column, now[0].saturating_sub(then[0]), now[1] - then[1]);
        }
    }

    /// The objects of a weight that has any, and else the periods in `time`.
    fn count(&self, weight: Weight, time: u64) -> i64 {
        let periods = self.period.filter(|_| weight.objects == 0).map(|it| (time + it / 2) / it);
        periods.unwrap_or(weight.objects).cast_signed()
    }

    fn sample(&mut self, site: &Site, column: Column, amount: i64, count: i64) {
        pace::step();
        let Self { builder, locations, stack, labels, columns, .. } = self;
        stack.clear();
        stack.extend(site.stack.frames().iter().map(|&at| locations.get(builder, &site.stack, at)));
        stack.extend(site.stack.marker().map(|marker| builder.marker(marker)));
        stack.extend(site.stack.is_profiler().then(|| builder.frame("[profiler]")));
        let rest = Site { stack: Stack::default(), labels: site.labels.clone(), ..*site };
        let labels = labels.entry(rest).or_insert_with(|| labels_of(builder, site));
        let values = columns.iter().map(|&(own, is_count)| match is_count {
            _ if own != column => 0,
            true => count,
            false => amount,
        });
        self.values.clear();
        self.values.extend(values);
        builder.sample(stack, labels, &self.values);
    }

    /// Forgets the samples. Their locations stay, with their names.
    pub(super) fn clear_samples(&mut self) {
        self.builder.clear_samples();
        self.labels.clear();
    }

    /// Names the locations that are new. Returns what the user should be told.
    pub(super) fn name_new<'a>(
        &mut self,
        symbolizer: &'a mut Symbolizer,
        effort: Effort,
    ) -> &'a [String] {
        let Locations { unnamed, unfinished, images, .. } = &mut self.locations;
        let notices = self
            .builder
            .edit_symbols(|editor| symbolizer.symbolize(effort, editor, unnamed, images));
        unfinished.append(&mut unnamed.locations);
        notices
    }

    /// How many locations may lack their lines.
    pub(super) fn unfinished(&self) -> usize {
        self.locations.unfinished.len()
    }

    /// Has the locations of which another try may know more count as new.
    pub(super) fn reopen_unfinished(&mut self) {
        self.locations.unnamed.locations.append(&mut self.locations.unfinished);
    }

    pub(super) fn finish(self) -> Profile {
        self.builder.finish()
    }
}

#[derive(Default)]
struct Locations {
    /// What each address was last found to be, and in which image.
    known: HashMap<RuntimeAddress, (ImageId, LocationId)>,
    mappings: HashMap<(ImageId, RuntimeAddress), MappingId>,
    /// That of each mapping.
    images: Vec<Arc<LoadedImage>>,
    unnamed: Unnamed,
    /// They have been looked up, and may lack their lines or even their names.
    unfinished: Vec<LocationId>,
}

impl Locations {
    #[inline]
    fn get(&mut self, builder: &mut Builder, stack: &Stack, address: RuntimeAddress) -> LocationId {
        match self.known.get(&address) {
            Some(&(image, location)) if stack.runs_through(image) => location,
            _ => self.add(builder, stack.image_at(address), address),
        }
    }

    #[cold]
    fn add(
        &mut self,
        builder: &mut Builder,
        image: Option<&Arc<LoadedImage>>,
        address: RuntimeAddress,
    ) -> LocationId {
        let name = image.and_then(|image| image.generated_name());
        let mapping =
            image.filter(|_| name.is_none()).and_then(|it| self.mapping(builder, it, address));
        let location = match (image, name) {
            (_, Some(name)) => {
                let name = builder.string(name);
                let function = builder.function(Function { name, ..Function::default() });
                builder.location(None, address.0, &[Line::new(function, 0)])
            }
            (Some(_), _) if !self.known.contains_key(&address) => {
                builder.new_location(mapping, address.0)
            }
            _ => builder.location(mapping, address.0, &[]),
        };
        self.unnamed.locations.extend(mapping.map(|_| location));
        self.known.extend(image.map(|image| (address, (image.id, location))));
        location
    }

    /// The mapping of the segment that holds `address`.
    fn mapping(
        &mut self,
        builder: &mut Builder,
        image: &Arc<LoadedImage>,
        address: RuntimeAddress,
    ) -> Option<MappingId> {
        /// Readers expect the whole pages that the kernel maps, rather than the segment's own ends.
        const PAGE: u64 = 4096;
        let (code, segment) = image.code().find(|(code, _)| code.contains(&address))?;
        Some(*self.mappings.entry((image.id, code.start)).or_insert_with(|| {
            let lead = (code.start.0 % PAGE).min(segment.offset.0);
            let build_id = image.build_id.as_ref().map(ToString::to_string).unwrap_or_default();
            let mapping = Mapping {
                memory_start: code.start.0 - lead,
                memory_limit: code.end.0.next_multiple_of(PAGE),
                file_offset: segment.offset.0 - lead,
                filename: builder.string(&image.path.to_string_lossy()),
                build_id: builder.string(&build_id),
                ..Mapping::default()
            };
            let id = builder.mapping(mapping);
            // A library that was loaded twice at one address is one mapping.
            if id.index() == self.images.len() {
                self.images.push(image.clone());
            }
            id
        }))
    }
}

fn labels_of(builder: &mut Builder, site: &Site) -> Vec<Label> {
    let name = site.thread_name.map(|name| name.to_string()).filter(|name| !name.is_empty());
    let mut labels = Vec::from_iter(name.map(|name| builder.text_label(Label::THREAD_NAME, &name)));
    labels.extend(site.thread.map(|thread| builder.id_label(Label::TID, thread.0.into())));
    labels.extend(site.cpu.map(|cpu| builder.id_label(Label::CPU, cpu.into())));
    labels.extend(site.state.map(|state| match state {
        RunState::Running => builder.text_label(Label::STATE, "running"),
        RunState::Sleeping => builder.text_label(Label::STATE, "sleeping"),
        RunState::Waiting => builder.text_label(Label::STATE, "waiting"),
        RunState::Ready => builder.text_label(Label::STATE, "ready"),
    }));
    labels.extend(site.age_seconds.map(|age| {
        Label::number(builder.string(Label::WAIT_AGE), age.into(), builder.string("seconds"))
    }));
    labels.extend(site.is_slow().then(|| builder.text_label(Label::SLOW, "true")));
    if let Some(LongPoll { millis, earlier_millis }) = site.long_poll {
        let lengths = [(Label::LONG_POLL, millis), (Label::LONG_POLL_BEFORE, earlier_millis)];
        labels.extend(lengths.into_iter().filter(|&(_, millis)| millis > 0).map(
            |(key, millis)| {
                Label::number(builder.string(key), millis.into(), builder.string("milliseconds"))
            },
        ));
    }
    if let Some((trace, span)) = site.labels.span_ids() {
        labels.push(builder.text_label(Label::SPAN_ID, &format!("{span:016x}")));
        labels.extend(
            (trace != 0).then(|| builder.text_label(Label::TRACE_ID, &format!("{trace:032x}"))),
        );
    }
    for (key, value) in site.labels.iter() {
        let renamed = Label::RESERVED.contains(&key).then(|| format!("user_{key}"));
        let label = builder.text_label(renamed.as_deref().unwrap_or(key), value);
        if labels.iter().all(|earlier| earlier.key != label.key) {
            labels.push(label);
        }
    }
    labels
}
