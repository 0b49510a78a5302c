//! The options that resolve addresses, which every command shares.

mod debuginfod;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};

use crate::cli::terminal;
use crate::profile::Profile;
use crate::symbolize::{ImageReport, Resolver};
use debuginfod::Debuginfod;

#[derive(Args)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolOptions {
    /// Resolve addresses from the files on this machine and the servers in DEBUGINFOD_URLS
    #[arg(long)]
    pub symbolize: bool,

    /// Resolve them, taking this folder for the profiled machine's /
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    archive: Option<PathBuf>,

    /// Resolve them, with the binaries and debug files anywhere under this path. Repeat it for more
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    debug_dir: Vec<PathBuf>,

    /// One for both sides of a diff, so that they too share each image.
    #[arg(skip)]
    session: Mutex<Option<Session>>,
}

struct Session {
    resolver: Resolver,
    warnings: HashSet<String>,
}

impl SymbolOptions {
    /// Does nothing unless asked for. Warns once of each image that stays without names.
    pub fn resolve(&self, profile: &mut Profile) -> Result<()> {
        if !self.symbolize && self.archive.is_none() && self.debug_dir.is_empty() {
            return Ok(());
        }
        let mut session = self.session();
        let Session { resolver, warnings } = match &mut *session {
            Some(session) => session,
            none => none.insert(Session { resolver: self.resolver()?, warnings: HashSet::new() }),
        };
        resolver.resolve(profile);
        for image in resolver.images().filter(|image| image.is_unresolved()) {
            if warnings.insert(image.to_string()) {
                terminal::warning(image);
            }
        }
        Ok(())
    }

    /// What became of every image so far.
    pub fn reports(&self) -> Vec<ImageReport> {
        self.session().iter().flat_map(|session| session.resolver.images().cloned()).collect()
    }

    fn session(&self) -> MutexGuard<'_, Option<Session>> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn resolver(&self) -> Result<Resolver> {
        let mut resolver = Resolver::new();
        if let Some(root) = &self.archive {
            ensure!(root.is_dir(), "--archive {} is not a folder", root.display());
            resolver = resolver.archive(root);
        }
        for folder in &self.debug_dir {
            folder.metadata().with_context(|| format!("--debug-dir {}", folder.display()))?;
            resolver = resolver.debug_dir(folder);
        }
        if let Some(mut servers) = Debuginfod::from_environment()? {
            resolver = resolver.fetch_with(move |build_id| servers.fetch(build_id));
        }
        Ok(resolver)
    }
}
