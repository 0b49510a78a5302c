//! The flame-graph page. The tests that use it in Chromium are run by `.ci/tools/page`.

mod controls;
mod figures;
mod page;
mod recording;
mod size;
