//! Checks a walk's guesses: it has taken code in no image for generated code, with a frame pointer.

use std::sync::{Arc, Mutex};

use crate::image::{Generated, PerfMap, RuntimeAddress};
use crate::os::monitor::lock;
use crate::profile::Marker;
use crate::tally::Stack;
use crate::unwind::Guess;

/// The stack of `walked`, which ends at the first guess that the map does not bear out. `in_images`
/// makes a stack of plain addresses with their ELF images, and may cut it short.
pub(crate) fn confirmed(
    walked: &Arc<[RuntimeAddress]>,
    map: &Mutex<PerfMap>,
    in_images: &dyn Fn(&Arc<[RuntimeAddress]>) -> Stack,
) -> Stack {
    if walked.iter().all(|&frame| Guess::of(frame).is_none()) {
        return in_images(walked);
    }
    let stack = in_images(&walked.iter().map(|&it| Guess::of(it).map_or(it, |it| it.0)).collect());
    let (mut frames, mut marker, mut functions) = (stack.frames(), stack.marker(), Vec::new());
    for (index, &frame) in walked.iter().enumerate().take(frames.len()) {
        let Some(Guess(address)) = Guess::of(frame) else { continue };
        // A library that the tables lacked need not keep frame pointers.
        match stack.image_at(address).is_none().then(|| lock(map).find(address)) {
            Some(Generated::Function(function)) => functions.push(function),
            Some(Generated::Nameless) => {}
            // The leaf is real wherever it is; a caller outside all code is most likely garbage.
            Some(Generated::Unlisted) | None => {
                (frames, marker) = (&frames[..index.max(1)], Some(Marker::UnwindFailed));
                break;
            }
        }
    }
    let function_at = |frame| functions.iter().find(|function| function.has_code_at(frame));
    Stack::new(frames.into(), marker, |frame| stack.image_at(frame).or_else(|| function_at(frame)))
}
