//! Reading the file of an open window, to which its process adds a piece every second.

use prost::encoding::decode_key;

use super::sections::value;
use crate::profile::{Error, Profile, wire};

/// The pieces that are whole. The process may be writing another, or have been killed as it did.
pub(super) fn whole_pieces(file: &[u8]) -> &[u8] {
    let (mut rest, mut whole) = (file, 0);
    while let Ok((field, framed_as)) = decode_key(&mut rest)
        && value(&mut rest, framed_as).is_ok()
    {
        if field == wire::Header::DURATION {
            whole = file.len() - rest.len();
        }
    }
    &file[..whole]
}

/// Does what the agent would have done as it closed the window. Each piece has the change in a
/// level, so those add up like the rest.
pub(super) fn finish(pieces: &Profile) -> Result<Profile, Error> {
    let mut window = Profile::merge([pieces])?;
    if let Some(kind) = window.origin().kind {
        window = window.finished_as(kind);
    }
    window.apply_drop_frames()?;
    Ok(window)
}

#[cfg(test)]
mod tests {
    use crate::profile::encode::PieceEncoder;
    use crate::profile::testing::stacks;
    use crate::profile::{Builder, Profile, ValueType};

    #[test]
    fn a_file_that_is_cut_anywhere_has_its_whole_pieces() {
        let mut builder = Builder::new([ValueType::new("inuse_space", "bytes")]);
        builder.header_mut().drop_frames = "secret".into();
        let (mut encoder, mut file, mut ends) = (PieceEncoder::default(), Vec::new(), Vec::new());
        let pieces: [&[(&str, i64)]; 3] =
            [&[("a", 5), ("b", 2)], &[("a", -5), ("secret", 1)], &[("b", 300), ("c", 1)]];
        for (second, samples) in (1..).zip(pieces) {
            builder.clear_samples();
            builder.header_mut().duration_nanos = second * 1_000_000_000;
            builder.header_mut().comments = vec!["same".into(), format!("second {second}")];
            for &(name, change) in samples {
                let stack = [builder.frame(name), builder.frame("main")];
                builder.sample(&stack, &[], &[change]);
            }
            file.extend(encoder.encode(builder.profile()));
            ends.push(file.len());
        }
        let expected = ["main a 5, main b 2", "main 1, main b 2", "main 1, main b 302, main c 1"];
        for length in 0..=file.len() {
            let whole = ends.iter().filter(|&&end| end <= length).count();
            let read = Profile::decode(&file[..length]).ok().map(|it| {
                assert_eq!(it.header().duration_nanos, whole as i64 * 1_000_000_000);
                assert_eq!(it.header().comments.len(), 1 + whole);
                stacks(&it).join(", ")
            });
            assert_eq!(read.as_deref(), whole.checked_sub(1).map(|at| expected[at]), "{length}");
        }
        // What a loss of power can leave.
        file.extend([0; 100]);
        assert_eq!(stacks(&Profile::decode(&file).unwrap()).join(", "), expected[2]);
    }
}
