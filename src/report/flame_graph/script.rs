//! The page's script: the modules in `script/`, joined into one.

macro_rules! modules {
    ($($name:literal)*) => { &[$(include_str!(concat!("script/", $name, ".js"))),*] };
}

/// Each comes after those that it imports. They share one scope, so their names must differ.
const MODULES: &[&str] = modules! {
    "dom" "data" "format" "names" "colours" "view"
    "tree" "selection" "weights" "frames" "figures" "amounts"
    "header" "controls" "timeline" "layout" "paint" "graph" "matches" "table" "details" "main"
};

pub fn joined() -> String {
    let (mut script, mut is_import) = (String::new(), false);
    for line in MODULES.iter().flat_map(|module| module.lines()) {
        if is_import || line.starts_with("import ") {
            is_import = !line.ends_with(';');
        } else {
            script.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
        }
    }
    script
}
