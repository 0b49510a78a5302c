//! The few rows of `--mine` that a plain report leads with on a terminal.

use super::results::Results;
use super::text::{OwnRows, self_and_total};
use crate::cli::input::Loaded;
use crate::cli::mine::{self, Mine};
use crate::report::{Callee, Classes, Event, Hierarchy, Layout, charge_to_own};

const ROWS: usize = 5;

impl OwnRows {
    /// `None` if the profile has no code that is known to be the program's.
    pub fn of(loaded: &Loaded, mine: &Mine, layout: &Layout) -> Option<Self> {
        let (own, profile) = (mine.own_code(&[loaded]), &loaded.parts[0].profile);
        own.functions(profile).contains(&true).then_some(())?;
        let charged = charge_to_own(profile, &own, Callee::AsLabel);
        let classes = Classes::single(Event::new(&charged, loaded.selector.as_deref()).ok()?);
        let layout = Layout { limit: layout.limit.min(ROWS), ..layout.clone() };
        let mut hierarchy = Hierarchy::new(&classes, &layout);
        let mut call_sites = hierarchy.call_sites();
        call_sites.iter_mut().for_each(|sites| sites.truncate(1));
        let results = Results { loaded, hierarchy, call_graphs: None, call_sites };
        let titles = ["Your code, with what it calls (--mine)".to_owned()];
        let table = self_and_total(&results, &classes.classes[0], &titles);
        Some(Self { header: mine::describe(&own, &[profile]), table })
    }
}
