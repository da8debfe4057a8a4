//! `csilab init`.

use std::path::{Path, PathBuf};

use super::output::{OutputFile, print};
use super::schema::FileKind;
use super::{CliError, manifests};
use crate::play::Origin;
use crate::scenario::manifests::Manifests;

const SCENARIO: &str = include_str!("init/first.yaml");
const DRIVER: &str = include_str!("init/driver.yaml");

const SCHEMA_LINE: &str = "# yaml-language-server: $schema=.csilab/driver.schema.json";
/// What came on standard input is kept under this name.
const OBJECTS: &str = "objects.yaml";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Where to write them
    #[arg(default_value = ".")]
    directory: PathBuf,
    /// Write the driver file from these Kubernetes manifests: a file, a folder or `-`; may be repeated
    #[arg(long, value_name = "PATH")]
    from_manifests: Vec<PathBuf>,
    /// The driver's program [default: PROGRAM, to be filled in]
    #[arg(long, value_name = "CMD", requires = "from_manifests")]
    driver_cmd: Option<String>,
}

/// The driver file, the objects that no file holds, and the account of both.
fn from_manifests(arguments: &Arguments) -> Result<(String, Option<String>, String), CliError> {
    let given = arguments.driver_cmd.as_deref().map(Origin::of_command).transpose()?;
    let mut file = given.map_or_else(manifests::without_a_program, |origin| origin.file);
    let mut read = Manifests::apply(&mut file, Path::new("."), &arguments.from_manifests)?;
    let is_here = std::path::absolute(&arguments.directory).ok() == std::env::current_dir().ok();
    let from_there = |path: &PathBuf| match path.to_str() {
        Some("-") => OBJECTS.into(),
        _ if is_here => path.clone(),
        _ => std::path::absolute(path).unwrap_or(path.clone()),
    };
    let needs_objects = file.has_api_server() || file.names_secrets();
    file.objects.extend(arguments.from_manifests.iter().filter(|_| needs_objects).map(from_there));
    let objects = file.objects.contains(&OBJECTS.into()).then(|| read.piped_objects());
    let advice = "# With `network: none` it cannot reach this machine's cloud credentials and metadata service.";
    let text = format!("{SCHEMA_LINE}\n{advice}\nversion: 1\n{}", file.to_yaml());

    read.resolve_secrets(&mut file);
    let findings = read.findings.iter().map(|finding| manifests::Judged::new(finding, &[]).text());
    let fill_in = arguments
        .driver_cmd
        .is_none()
        .then(|| "Put the driver's program in place of PROGRAM in the driver file.\n".into());
    Ok((text, objects, [manifests::account(&read, &file)].into_iter().chain(findings).chain(fill_in).collect()))
}

/// It writes nothing if that would replace a file.
pub(super) fn init(arguments: Arguments) -> Result<(), CliError> {
    let mock = || DRIVER.replace("COMMAND", &serde_json::json!(super::doctor::mock_command()).to_string());
    let taken = (!arguments.from_manifests.is_empty()).then(|| from_manifests(&arguments)).transpose()?;
    let (directory, (driver, objects, account)) =
        (&arguments.directory, taken.unwrap_or_else(|| (mock(), None, String::new())));
    let own = [("scenarios/first.yaml", SCENARIO.to_owned()), ("driver.yaml", driver)];
    let own = Vec::from_iter(own.into_iter().chain(objects.map(|text| (OBJECTS, text))));
    let schemas = [
        (".csilab/scenario.schema.json", FileKind::Scenario.schema()),
        (".csilab/driver.schema.json", FileKind::Driver.schema()),
    ];
    let files = Vec::from_iter(own.iter().chain(&schemas).map(|(name, text)| (directory.join(name), text)));
    if let Some((path, _)) = files[..own.len()].iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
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
        "{account}Wrote {scenario} and {driver}, and their schemas for editors. Next:\n\n  \
         csilab run {scenario} --verbose\n  csilab check --driver {driver}\n"
    ))
}
