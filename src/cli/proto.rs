//! `csilab proto`.

use csilab_proto::PROTO_FILES;

use super::output::print;
use super::{CliError, one_of};

type File = (&'static str, &'static str);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Which one
    #[arg(default_value = PROTO_FILES[0].0, value_parser = one_of(PROTO_FILES, |(name, _)| name, |_| ""))]
    file: File,
}

pub(super) fn proto(arguments: Arguments) -> Result<(), CliError> {
    print(arguments.file.1)
}
