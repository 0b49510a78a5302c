//! A profile on its way through the steps that fit it. A step that has nothing to do copies nothing.

use std::borrow::Cow;

use crate::profile::{Function, Line, Profile};

pub(in crate::export) struct Fitting<'a> {
    pub(in crate::export) profile: Cow<'a, Profile>,
    pub(in crate::export) is_changed: bool,
}

impl<'a> Fitting<'a> {
    pub(in crate::export) fn new(profile: Cow<'a, Profile>) -> Self {
        Self { profile, is_changed: false }
    }

    /// Goes on with what `step` makes of the profile, if it makes anything.
    pub(in crate::export) fn apply(&mut self, step: impl FnOnce(&Profile) -> Option<Profile>) {
        if let Some(changed) = step(&self.profile) {
            (self.profile, self.is_changed) = (Cow::Owned(changed), true);
        }
    }

    pub(in crate::export) fn edit(&mut self) -> &mut Profile {
        self.is_changed = true;
        self.profile.to_mut()
    }

    pub(in crate::export) fn fold_to_samples(&mut self, limit: usize) {
        self.apply(|it| (it.samples().len() > limit).then(|| it.fold_to_samples(limit)));
    }

    /// Pyroscope drops a frame that has no name, and gives its time to the caller.
    pub(in crate::export) fn name_every_frame(&mut self) {
        let unnamed = self.profile.locations().filter(|(_, location)| location.lines.is_empty());
        let unnamed = Vec::from_iter(unnamed.map(|(id, _)| id));
        if unnamed.is_empty() {
            return;
        }
        let mut editor = self.edit().edit_symbols();
        for id in unnamed {
            let name = editor.profile().address_name(editor.profile().location(id));
            let name = editor.string(&name);
            let function = editor.function(Function { name, ..Function::default() });
            editor.set_lines(id, &[Line::new(function, 0)]);
        }
    }
}
