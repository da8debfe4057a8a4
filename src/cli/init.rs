//! `csilab init`.

use std::path::Path;

use super::CliError;
use super::output::{OutputFile, print};
use super::schema::FileKind;

const SCENARIO: &str = include_str!("init/first.yaml");
const DRIVER: &str = include_str!("init/driver.yaml");

/// It writes nothing if that would replace a file.
pub(super) fn init(directory: &Path) -> Result<(), CliError> {
    let files = [
        ("scenarios/first.yaml", SCENARIO.to_owned()),
        ("driver.yaml", DRIVER.replace("COMMAND", &serde_json::json!(super::doctor::mock_command()).to_string())),
        (".csilab/scenario.schema.json", FileKind::Scenario.schema()),
        (".csilab/driver.schema.json", FileKind::Driver.schema()),
    ];
    let files = files.map(|(name, text)| (directory.join(name), text));
    if let Some((path, _)) = files[..2].iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(CliError::Usage(format!("{} exists already, so nothing was written", path.display())));
    }
    for (path, text) in &files {
        let folder = path.parent().unwrap_or(directory);
        std::fs::create_dir_all(folder).map_err(|error| CliError::Output(folder.display().to_string(), error))?;
        OutputFile::new(path)?.write(|out| out.write_all(text.as_bytes()))?;
    }
    let shown = |name: &str| {
        let path = directory.join(name);
        let path = path.strip_prefix(".").unwrap_or(&path).to_string_lossy();
        shlex::try_quote(&path).map_or(path.to_string(), String::from)
    };
    let (scenario, driver) = (shown("scenarios/first.yaml"), shown("driver.yaml"));
    print(&format!(
        "Wrote {scenario} and {driver}, and their schemas for editors. Next:\n\n  \
         csilab run {scenario} --verbose\n  csilab check --driver {driver}\n"
    ))
}
