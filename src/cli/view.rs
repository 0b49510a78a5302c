//! The options that choose a table's rows and columns, which `report` and `diff` share.

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use crate::cli::input::{Apart, LoadRequest, Loaded};
use crate::cli::mine::Mine;
use crate::cli::terminal;
use crate::report::{Class, Classes, Event, Key, Layout, Names};

const DEFAULT_ROWS: usize = 20;
pub const LIMIT_HINT: &str = "; --limit 0 shows all";

#[derive(Args)]
pub struct Naming {
    /// Keep generic arguments in names, and so count each instance of a function apart
    #[arg(long)]
    full_names: bool,
}

impl Naming {
    pub fn names(&self) -> Names {
        if self.full_names { Names::Full } else { Names::Short }
    }
}

#[derive(Args)]
pub struct View {
    #[command(flatten)]
    pub mine: Mine,

    /// Group rows by any of: application, process, thread, cpu, image, function, file, line,
    /// label:NAME [default: function]
    #[arg(short, long, value_name = "KEYS", value_parser = parse_list::<Key>)]
    sort: Vec<List<Key>>,

    /// Rank by total, which includes what a function called, instead of by self
    #[arg(long)]
    children: bool,

    /// List each application with its libraries under it
    #[arg(long)]
    libraries: bool,

    /// Give a column to each event, process, thread, cpu or label:NAME; all is process,thread,cpu
    #[arg(long, value_name = "AXES", value_parser = parse_list::<SplitBy>)]
    split: Vec<List<SplitBy>>,

    /// Merge again what --split or --libraries keeps apart
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    merge: Vec<MergeBy>,

    /// The most rows to show, at each level; 0 for all [default: 20; all with --json]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,

    #[command(flatten)]
    naming: Naming,

    /// Print JSON, with exact values
    #[arg(long)]
    pub json: bool,
}

/// The items of one comma-separated argument.
#[derive(Clone)]
struct List<T>(Vec<T>);

fn parse_list<T: std::str::FromStr>(text: &str) -> Result<List<T>, T::Err> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    items.map(str::parse).collect::<Result<_, _>>().map(List)
}

pub fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    number
        .filter(|number| (0.0..f64::INFINITY).contains(number))
        .ok_or("expected a percentage such as 2.5")
}

#[derive(Clone, PartialEq)]
enum SplitBy {
    Event,
    All,
    Key(Key),
}

impl std::str::FromStr for SplitBy {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.parse() {
            Ok(key @ (Key::Process | Key::Thread | Key::Cpu | Key::Label(_))) => Self::Key(key),
            _ if text.eq_ignore_ascii_case("event") => Self::Event,
            _ if text.eq_ignore_ascii_case("all") => Self::All,
            _ => bail!("`{text}` is not one of event, process, thread, cpu, label:NAME, all"),
        })
    }
}

/// The aliases are OProfile's words.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum MergeBy {
    #[value(alias = "tgid")]
    Process,
    #[value(alias = "tid")]
    Thread,
    Cpu,
    #[value(alias = "unitmask")]
    Label,
    Lib,
    All,
}

impl View {
    fn merges(&self, what: MergeBy) -> bool {
        self.merge.contains(&what) || self.merge.contains(&MergeBy::All)
    }

    fn axes(&self) -> impl Iterator<Item = &SplitBy> {
        self.split.iter().flat_map(|list| &list.0)
    }

    pub fn is_split(&self) -> bool {
        self.axes().next().is_some()
    }

    fn splits_events(&self) -> bool {
        self.axes().any(|axis| *axis == SplitBy::Event)
    }

    /// The keys that are split by, and not merged again.
    fn split_keys(&self) -> Vec<Key> {
        let keys = self.axes().flat_map(|axis| match axis {
            SplitBy::Event => vec![],
            SplitBy::All => vec![Key::Process, Key::Thread, Key::Cpu],
            SplitBy::Key(key) => vec![key.clone()],
        });
        let merged_by = |key: &Key| match key {
            Key::Process => MergeBy::Process,
            Key::Thread => MergeBy::Thread,
            Key::Cpu => MergeBy::Cpu,
            _ => MergeBy::Label,
        };
        keys.filter(|key| !self.merges(merged_by(key))).collect()
    }

    pub fn layout(&self, default_rows: Option<usize>) -> Layout {
        let mut layout = Layout::default();
        let sort: Vec<Key> = self.sort.iter().flat_map(|list| list.0.clone()).collect();
        if self.libraries {
            let application = (!self.merges(MergeBy::Lib)).then_some(Key::Application);
            let rest = sort.into_iter().filter(|key| !matches!(key, Key::Application | Key::Image));
            layout.sort = application.into_iter().chain([Key::Image]).chain(rest).collect();
            layout.hierarchy = true;
        } else if !sort.is_empty() {
            layout.sort = sort;
        }
        let default_rows = if self.json { 0 } else { default_rows.unwrap_or(DEFAULT_ROWS) };
        let rows = self.limit.unwrap_or(default_rows);
        layout.limit = if rows == 0 { usize::MAX } else { rows };
        layout.children = self.children;
        layout.call_sites = self.mine.is_on();
        layout.names = self.naming.names();
        layout
    }

    /// How the inputs must be merged for these rows and columns.
    pub fn request(&self, layout: &Layout) -> Result<LoadRequest<'static>> {
        let split_keys = self.split_keys();
        let labels = split_keys.iter().filter(|key| matches!(key, Key::Label(_)));
        ensure!(labels.count() <= 1, "--split takes only one label; --sort takes any number");
        let apart = match self.axes().next() {
            None => Apart::Nothing,
            Some(_) if self.splits_events() => Apart::Events,
            Some(_) => Apart::Periods,
        };
        let keys = layout.sort.iter().chain(&split_keys);
        let expected_keys = keys.clone().filter(|key| !self.is_implied(key)).cloned().collect();
        let separate = keys.filter_map(Key::separation).collect();
        Ok(LoadRequest { apart, separate, expected_keys, ..LoadRequest::default() })
    }

    /// Whether only `--split all` asked for this key, so that its absence is no surprise.
    fn is_implied(&self, key: &Key) -> bool {
        !self.sort.iter().any(|list| list.0.contains(key))
            && !self.axes().any(|axis| *axis == SplitBy::Key(key.clone()))
    }

    pub fn arrange<'a>(&self, loaded: &'a Loaded) -> Result<Classes<'a>> {
        let events: Vec<_> = if self.splits_events() && loaded.selector.is_none() {
            loaded.parts.iter().flat_map(|part| Event::all(&part.profile)).collect()
        } else {
            loaded.events()?.into_iter().map(|(_, event)| event).collect()
        };
        let classes = Classes::arrange(&events, &self.split_keys())?;
        if classes.classes.iter().all(|class| class.magnitude == 0) {
            terminal::warning("there are no samples to show");
        }
        Ok(classes)
    }
}

/// The titles of the columns that hold the names of rows.
pub fn key_columns(layout: &Layout) -> Vec<String> {
    let title = |key: &Key| match key {
        Key::Label(name) => name.clone(),
        Key::Cpu => "CPU".to_owned(),
        _ => key.to_string()[..1].to_uppercase() + &key.to_string()[1..],
    };
    let titles: Vec<_> = layout.sort.iter().map(title).collect();
    if layout.hierarchy { vec![titles.join(" / ")] } else { titles }
}

pub fn class_json(class: &Class) -> Value {
    json!({
        "name": class.short_name,
        "long_name": class.long_name,
        "type": class.value_type.name,
        "unit": class.value_type.unit,
        "period": class.period,
        "duration_nanos": class.duration_nanos,
        "total": class.total,
    })
}

/// An object with each name under its key, such as `{"function": "main"}`.
pub fn keyed_json(keys: &[Key], names: &[String]) -> Value {
    keys.iter().zip(names).map(|(key, name)| (key.to_string(), name.as_str())).collect()
}
