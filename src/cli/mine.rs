//! The option `--mine`, which charges samples to the program's own functions.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use clap::Args;

use crate::cli::input::Loaded;
use crate::cli::terminal::{self, units};
use crate::cli::workspace;
use crate::profile::Profile;
use crate::report::{Callee, HeaderLine, OwnCode, Topic, charge_to_own, crates_in};

const MOST_CRATES_LISTED: usize = 12;

#[derive(Args)]
pub struct Mine {
    /// Charge each sample to the innermost function of your own, and name the library call that it
    /// was in. --mine=a,b says which crates are yours
    #[arg(long, value_name = "CRATES", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    mine: Option<Vec<String>>,
}

impl Mine {
    pub fn is_on(&self) -> bool {
        self.mine.is_some()
    }

    fn named(&self) -> impl Iterator<Item = &str> {
        self.mine.iter().flatten().map(|name| name.trim()).filter(|name| !name.is_empty())
    }

    /// The program's own code, whether or not the option is on. The sides of a diff share one answer.
    pub fn own_code(&self, sides: &[&Loaded]) -> OwnCode {
        match self.named().next() {
            Some(_) => OwnCode::named(self.named()),
            None => OwnCode::find(&profiles(sides), &workspace::packages()),
        }
    }

    /// Refuses the option, if it is on, where no code is the program's own.
    pub fn check(&self, sides: &[&Loaded]) -> Result<()> {
        if self.is_on() { check(&self.own_code(sides), &profiles(sides)) } else { Ok(()) }
    }

    /// Charges the samples, if the option is on, and says so in the header.
    pub fn apply(&self, sides: &mut [&mut Loaded], callee: Callee) -> Result<()> {
        if !self.is_on() {
            return Ok(());
        }
        let read = Vec::from_iter(sides.iter().map(|side| &**side));
        let own = self.own_code(&read);
        check(&own, &profiles(&read))?;
        let lines = describe(&own, &profiles(&read));
        for side in sides {
            side.notes.extend(lines.iter().cloned());
            for part in &mut side.parts {
                part.profile = charge_to_own(&part.profile, &own, callee);
            }
        }
        Ok(())
    }
}

fn profiles<'a>(sides: &[&'a Loaded]) -> Vec<&'a Profile> {
    sides.iter().flat_map(|side| &side.parts).map(|part| &part.profile).collect()
}

/// Refuses to charge everything to nobody, and warns of a crate that may be misspelt.
fn check(own: &OwnCode, profiles: &[&Profile]) -> Result<()> {
    if profiles.iter().all(|profile| profile.samples().len() == 0) {
        return Ok(());
    }
    let present: BTreeSet<_> = profiles.iter().flat_map(|profile| crates_in(profile)).collect();
    let absent = units::some_of(own.crates().filter(|it| !present.contains(it)), usize::MAX);
    let has = match units::some_of(present.iter(), 3 * MOST_CRATES_LISTED) {
        Some(crates) => format!("the profile has the crates {crates}"),
        None => {
            "the profile has no Rust names, which --debug-dir gives a stripped program".to_owned()
        }
    };
    let has_own = profiles.iter().any(|profile| own.functions(profile).contains(&true));
    match absent {
        Some(absent) if has_own => terminal::warning(format_args!("no sample is in {absent}")),
        Some(absent) => bail!("no sample is in {absent}; {has}"),
        None if has_own => {}
        None => bail!("cannot tell which code is yours: name it with --mine=CRATES; {has}"),
    }
    Ok(())
}

/// The lines of a header that say which code counts as the program's.
pub fn describe(own: &OwnCode, profiles: &[&Profile]) -> Vec<HeaderLine> {
    let crates = units::some_of(own.crates(), MOST_CRATES_LISTED);
    let crates = crates.map(|crates| format!("Your code: {crates} (--mine=CRATES chooses)"));
    let lacks_lines = |profile: &&Profile| {
        let functions = profile.functions().zip(own.functions(profile));
        let mut files =
            functions.filter(|(_, own)| *own).map(|((_, it), _)| it.filename).peekable();
        // Collapsed stacks have no lines, however the program was built.
        profile.mappings().len() > 0
            && files.peek().is_some()
            && files.all(|file| profile.string(file).is_empty())
    };
    let hint = profiles.iter().any(lacks_lines).then(HeaderLine::debug_info_hint);
    crates.map(|text| Topic::OwnCode.line(text)).into_iter().chain(hint).collect()
}
