//! `csilab schema`.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use crate::Fault;
use crate::scenario::{DriverFile, ScenarioFile};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum FileKind {
    /// What `run` and `explore` play
    #[default]
    Scenario,
    /// What `--driver` reads
    Driver,
    /// What `--faults` reads
    Faults,
}

impl FileKind {
    /// In draft 7, which every editor knows.
    pub fn schema(self) -> String {
        let generator = SchemaSettings::draft07().with_transform(RecursiveTransform(admit_scalars)).into_generator();
        let (mut schema, title) = match self {
            FileKind::Scenario => (generator.into_root_schema_for::<ScenarioFile>(), "csilab scenario"),
            FileKind::Driver => (generator.into_root_schema_for::<DriverFile>(), "csilab driver file"),
            FileKind::Faults => (generator.into_root_schema_for::<Vec<Fault>>(), "csilab fault rules"),
        };
        schema.insert("title".into(), title.into());
        format!("{:#}\n", schema.as_value())
    }
}

/// Where a file wants free text, a number or a boolean is read as it is written.
fn admit_scalars(schema: &mut schemars::Schema) {
    if ["enum", "const", "pattern"].iter().any(|key| schema.get(*key).is_some()) {
        return;
    }
    match schema.get_mut("type") {
        Some(kind) if kind == "string" => *kind = json!(["string", "number", "boolean"]),
        Some(Value::Array(kinds)) if kinds.contains(&json!("string")) => {
            kinds.extend([json!("number"), json!("boolean")])
        }
        _ => {}
    }
}
