//! Building small programs, and making profiles of their addresses without running them.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSection};
use pilotlight::profile::{Builder, LocationId, Mapping, Profile, ValueType};
use pilotlight::symbolize::{ImageReport, Resolver};

const LOAD_BIAS: u64 = 0x5555_0000_0000;

/// A scratch folder in which to run build commands.
pub struct Workshop(tempfile::TempDir);

impl Workshop {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Builds `small.c` as `small`, with a build id and these flags.
    pub fn with_small(flags: &str) -> Self {
        let workshop = Self::new();
        workshop
            .run(&format!("cc -O2 -g -rdynamic -Wl,--build-id {flags} $PROGRAMS/small.c -o small"));
        workshop
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a shell script, in which `$PROGRAMS` holds the sources, and returns what it printed.
    pub fn run(&self, script: &str) -> String {
        let output = self.command(script).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.0.path());
        command.env("PROGRAMS", crate::PROGRAMS);
        // Debian points every tool at its public server.
        command.env_remove("DEBUGINFOD_URLS");
        command
    }
}

/// What a profile would record of an image.
#[derive(Clone)]
pub struct Image {
    pub path: PathBuf,
    pub build_id: String,
    pub text: Range<u64>,
    code: Range<u64>,
    code_offset: u64,
}

impl Image {
    pub fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap();
        let file = ElfFile64::<LE>::parse(&*bytes).unwrap();
        let text = file.section_by_name(".text").unwrap();
        let is_code =
            |it: &&object::elf::ProgramHeader64<LE>| it.p_flags(LE).contains(object::elf::PF_X);
        let code = file.elf_program_headers().iter().find(is_code).unwrap();
        let build_id = file.build_id().unwrap().unwrap_or_default();
        Self {
            path: path.to_owned(),
            build_id: build_id.iter().map(|byte| format!("{byte:02x}")).collect(),
            text: text.address()..text.address() + text.size(),
            code: code.p_vaddr(LE)..code.p_vaddr(LE) + code.p_filesz(LE),
            code_offset: code.p_offset(LE),
        }
    }

    /// The same image, had it been run from another path.
    pub fn at(&self, path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..self.clone() }
    }

    /// As a profiler that reads `/proc/self/maps` would record it.
    pub fn rounded_to_pages(&self) -> Self {
        let code = self.code.start & !0xfff..self.code.end.next_multiple_of(0x1000);
        Self { code, code_offset: self.code_offset & !0xfff, ..self.clone() }
    }

    /// A profile with one sample at each address, in order.
    pub fn profile(&self, addresses: impl IntoIterator<Item = u64>) -> Profile {
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        let mut mapping = Mapping::default();
        mapping.memory_start = self.code.start + LOAD_BIAS;
        mapping.memory_limit = self.code.end + LOAD_BIAS;
        mapping.file_offset = self.code_offset;
        mapping.filename = builder.string(self.path.to_str().unwrap());
        mapping.build_id = builder.string(&self.build_id);
        let mapping = builder.mapping(mapping);
        for address in addresses {
            let location = builder.location(Some(mapping), address + LOAD_BIAS, &[]);
            builder.sample(&[location], &[], &[1]);
        }
        builder.finish()
    }

    /// The frames at each address, and what became of the image.
    pub fn resolve(
        &self,
        mut resolver: Resolver,
        addresses: impl IntoIterator<Item = u64>,
    ) -> (Vec<Vec<Frame>>, ImageReport) {
        let mut profile = self.profile(addresses);
        let samples = profile.total(0);
        resolver.resolve(&mut profile);
        assert_eq!(profile.total(0), samples);
        (all_frames(&profile), resolver.images().next().unwrap().clone())
    }

    /// Resolves every address of the code.
    pub fn resolve_all(&self, resolver: Resolver) -> (Vec<Vec<Frame>>, ImageReport) {
        self.resolve(resolver, self.text.clone())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub name: String,
    pub file: String,
    pub line: i64,
}

/// Innermost first.
pub fn frames(profile: &Profile, location: LocationId) -> Vec<Frame> {
    let frame = |line: &pilotlight::profile::Line| Frame {
        name: profile.function_name(line.function).into(),
        file: profile.string(profile.function(line.function).filename).into(),
        line: line.line,
    };
    profile.location(location).lines.iter().map(frame).collect()
}

pub fn all_frames(profile: &Profile) -> Vec<Vec<Frame>> {
    profile.locations().map(|(location, _)| frames(profile, location)).collect()
}

/// Whether some address has exactly these functions, innermost first.
pub fn has_chain(all: &[Vec<Frame>], names: &[&str]) -> bool {
    all.iter().any(|frames| frames.iter().map(|frame| &frame.name).eq(names))
}

/// The deepest inlining in `small.c`.
pub const SMALL_CHAIN: &[&str] = &["innermost", "middle", "hidden"];
