//! Compiles the `.proto` files, and derives from them the tables of methods and services, and the redacting `Debug` impls.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use heck::ToSnakeCase;
use protox::prost_reflect::prost_types::DescriptorProto;
use protox::prost_reflect::{DescriptorPool, MessageDescriptor, ServiceDescriptor};

const FILES: [&str; 2] = ["csi.proto", "pluginregistration.proto"];
/// What CSI 1.13 added to older messages and their enums. A new field breaks code that builds a struct, and a new variant
/// code that matches an enum, so the Rust types go without these. Each is a top-level message and a name in it.
const NOT_IN_RUST: [(&str, &str); 7] = [
    ("CreateSnapshotRequest", "accessibility_requirements"),
    ("Snapshot", "accessible_topology"),
    ("PluginCapability", "SNAPSHOT_ACCESSIBILITY_CONSTRAINTS"),
    ("ControllerServiceCapability", "GET_VOLUME_HEALTH"),
    ("ControllerServiceCapability", "LIST_VOLUME_HEALTH"),
    ("NodeServiceCapability", "GET_VOLUME_HEALTH"),
    ("NodeServiceCapability", "GET_STORAGE_HEALTH"),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_files(FILES)?;
    let (pool, mut with_comments) = (compiler.descriptor_pool(), compiler.file_descriptor_set());
    fs::write(out.join("descriptors.bin"), compiler.include_source_info(false).encode_file_descriptor_set())?;
    fs::write(out.join("methods.rs"), method_table(&pool)?)?;
    fs::write(out.join("services.rs"), service_table(&pool)?)?;

    let secret = pool.get_extension_by_name("csi.v1.csi_secret").ok_or("csi_secret is not declared")?;
    let holds_secrets = |message: &MessageDescriptor| message.fields().any(|f| f.options().has_extension(&secret));
    let sensitive: Vec<_> = pool.all_messages().filter(holds_secrets).collect();
    let debug_impls = sensitive.iter().map(|m| format!("redacted_debug!({}, {:?});\n", m.name(), m.full_name()));
    fs::write(out.join("debug.rs"), debug_impls.collect::<String>())?;

    for message in with_comments.file.iter_mut().flat_map(|file| &mut file.message_type) {
        let owner = message.name().to_owned();
        leave_out(message, &|name| NOT_IN_RUST.contains(&(&owner, name)));
    }
    tonic_prost_build::configure()
        .codec_path("crate::codec::SmallBuffers")
        .btree_map(".")
        .generate_default_stubs(true)
        .skip_debug(sensitive.iter().map(|message| format!(".{}", message.full_name())))
        .compile_fds(with_comments)?;
    Ok(())
}

fn leave_out(message: &mut DescriptorProto, is_new: &dyn Fn(&str) -> bool) {
    message.field.retain(|field| !is_new(field.name()));
    message.enum_type.iter_mut().for_each(|values| values.value.retain(|value| !is_new(value.name())));
    message.nested_type.iter_mut().for_each(|nested| leave_out(nested, is_new));
}

fn method_table(pool: &DescriptorPool) -> Result<String, Box<dyn Error>> {
    let mut table = String::from("methods! {\n");
    let mut methods: Vec<_> = pool.services().flat_map(|service| service.methods().collect::<Vec<_>>()).collect();
    // Those of 1.13 come last, so that the others keep their discriminants.
    methods.sort_by_key(|method| method.name().ends_with("Health"));
    for method in methods {
        let service = method.parent_service();
        let (input, output) = (method.input(), method.output());
        let subject = match method.name() {
            "CreateVolume" => input.get_field_by_name("name"),
            _ => input.get_field_by_name("volume_id").or_else(|| input.get_field_by_name("source_volume_id")),
        };
        let module = module_of(service);
        writeln!(
            table,
            "    {} => ({:?}, {:?}, {:?}, {:?}, {:?}, {module}::{{{}, {}}}),",
            method.name(),
            service.full_name(),
            input.full_name(),
            output.full_name(),
            subject.map(|field| field.number()),
            input.get_field_by_name("secrets").map(|field| field.number()),
            input.name(),
            output.name(),
        )?;
    }
    Ok(table + "}\n")
}

/// The unary methods of each service that has any.
fn service_table(pool: &DescriptorPool) -> Result<String, Box<dyn Error>> {
    let mut table = String::from("services! {\n");
    for service in pool.services().filter(|service| service.methods().any(|it| !it.is_server_streaming())) {
        let (module, name, function) = (module_of(&service), service.name(), service.name().to_snake_case());
        writeln!(table, "    {function}(crate::{module}::{function}_server::{name}) {{")?;
        for method in service.methods().filter(|method| !method.is_server_streaming()) {
            writeln!(table, "        {} => {},", method.name(), method.name().to_snake_case())?;
        }
        table += "    }\n";
    }
    Ok(table + "}\n")
}

fn module_of(service: &ServiceDescriptor) -> &'static str {
    if service.package_name() == "csi.v1" { "csi" } else { "registration" }
}
