//! Charging each sample to the innermost function of the program's own.

use foldhash::HashMap;

use super::rule::OwnCode;
use crate::profile::{Line, LocationId, Profile, without_closures};
use crate::report::runtime_frames::is_runtime_frame;

/// The frame of the samples that have none of the program's.
pub const NO_OWN_CODE: &str = "[no own code]";
/// That of the samples of the agent's own threads.
const PROFILER: &str = "[profiler]";
/// The key of the label that [`Callee::AsLabel`] gives.
pub const CALLEE_LABEL: &str = "pilotlight::callee";

/// How a charged sample records the library function that the program had called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    /// For stacks that are drawn or written out.
    AsLeaf,
    /// For tables, in which the program's function must be the leaf to get the sample as its own.
    AsLabel,
}

/// One function at one location. Code without a symbol has no line.
pub(in crate::report) type StackFrame = (LocationId, Option<Line>);

/// The frames of a stack, from the leaf.
pub(in crate::report) fn stack_frames(
    profile: &Profile,
    stack: &[LocationId],
) -> impl Iterator<Item = StackFrame> {
    stack.iter().flat_map(|&id| {
        let lines = profile.location(id).lines;
        (0..lines.len().max(1)).map(move |depth| (id, lines.get(depth).copied()))
    })
}

/// Finds where in a stack the program's code ends.
pub(in crate::report) struct Boundary<'a> {
    profile: &'a Profile,
    is_own: Vec<bool>,
    is_runtime: Vec<bool>,
}

impl<'a> Boundary<'a> {
    pub fn new(profile: &'a Profile, own: &OwnCode) -> Self {
        let is_runtime = profile.functions_named(is_runtime_frame);
        Self { profile, is_own: own.functions(profile), is_runtime }
    }

    /// The position of the program's innermost frame. `frames` run from the leaf.
    pub fn innermost_own(&self, frames: &[StackFrame]) -> Option<usize> {
        frames.iter().position(|(_, line)| line.is_some_and(|it| self.is_own[it.function.index()]))
    }

    /// The function by which the frames `inside` a caller go: the outermost that does more than
    /// pass a call on, or else the leaf.
    pub fn callee(&self, inside: &[StackFrame]) -> Option<StackFrame> {
        let works = |(_, line): &&StackFrame| {
            line.is_some_and(|line| !self.is_runtime[line.function.index()])
        };
        inside.iter().rev().find(works).or(inside.first()).copied()
    }

    pub fn name(&self, (location, line): StackFrame) -> String {
        let name = line.map(|line| self.profile.function_name(line.function));
        match name.filter(|name| !name.is_empty()) {
            Some(name) => name.to_owned(),
            None => self.profile.address_name(self.profile.location(location)),
        }
    }
}

/// Keeps of each stack only the program's own frames, any marker, and the library function that the
/// innermost of those frames had called. Values never change. A closure counts as the function that
/// it is written in, since whether it has a frame of its own is up to the compiler.
///
/// With `a` and `b` the program's, `x a y b z malloc` becomes `a b z`, and `x y` becomes
/// `[no own code] x`.
pub fn charge_to_own(profile: &Profile, own: &OwnCode, callee_as: Callee) -> Profile {
    let boundary = Boundary::new(profile, own);
    profile.rebuild(|importer| {
        let (mut frames, mut stack, mut copies) = (Vec::new(), Vec::new(), HashMap::default());
        for sample in profile.samples() {
            let marker = sample.stack.last().and_then(|&root| profile.marker(root));
            let unmarked = &sample.stack[..sample.stack.len() - usize::from(marker.is_some())];
            frames.clear();
            frames.extend(stack_frames(profile, unmarked));
            let innermost = boundary.innermost_own(&frames);
            let callee = boundary.callee(&frames[..innermost.unwrap_or(frames.len())]);
            let callee = callee.map(|frame| boundary.name(frame));
            let is_agents = |name: &String| innermost.is_none() && is_agents_root(name);
            let (nobody, callee) = if callee.as_ref().is_some_and(is_agents) {
                (PROFILER, None)
            } else {
                (NO_OWN_CODE, callee)
            };

            let mut labels = Vec::from_iter(sample.labels.iter().map(|&it| importer.label(it)));
            stack.clear();
            match (callee, callee_as) {
                (Some(name), Callee::AsLeaf) => stack.push(importer.target.frame(&name)),
                (Some(name), Callee::AsLabel) => {
                    labels.push(importer.target.text_label(CALLEE_LABEL, &name));
                }
                (None, _) => {}
            }
            // The function that the last frame stood for, if that was a closure.
            let mut enclosing = None;
            for (id, line) in frames.iter().filter_map(|&(id, line)| Some((id, line?))) {
                if !boundary.is_own[line.function.index()] {
                    continue;
                }
                let recorded = profile.function_name(line.function);
                let name = without_closures(recorded);
                if enclosing != Some(name) {
                    let copy = copies.entry((id, line));
                    stack.push(*copy.or_insert_with(|| importer.renamed_line(id, line, name)));
                }
                enclosing = (name != recorded).then_some(name);
            }
            if innermost.is_none() && !frames.is_empty() {
                stack.push(importer.target.frame(nobody));
            }
            stack.extend(marker.map(|marker| importer.target.marker(marker)));
            importer.target.sample(&stack, &labels, sample.values);
        }
    })
}

fn is_agents_root(name: &str) -> bool {
    name == PROFILER || name.starts_with("pilotlight::os::thread::")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn the_innermost_own_function_gets_the_sample() {
        let profile = profile_of(&[
            "clone3 a::f lib::sort+a::key+lib::cmp memcmp 1",
            "a::f core::future::poll lib::get malloc 2",
            "a::f lib::map a::f::{{closure}}+a::f::{{closure}}::{{closure}} 4",
            "clone3 tokio::runtime::run hyper::parse memchr 8",
            "[truncated] lib::deep 16",
            "[unsampled] 32",
            "clone3 pilotlight::os::thread::posix::run write 64",
        ]);
        let charged = |callee| stacks(&charge_to_own(&profile, &OwnCode::named(["a"]), callee));
        assert_eq!(
            charged(Callee::AsLeaf),
            [
                "[no own code] hyper::parse 8",
                "[profiler] 64",
                "[truncated] [no own code] lib::deep 16",
                "[unsampled] 32",
                "a::f 4",
                "a::f a::key lib::cmp 1",
                "a::f lib::get 2",
            ]
        );
        assert_eq!(charged(Callee::AsLabel)[6], "a::f pilotlight::callee=lib::get 2");
    }
}
