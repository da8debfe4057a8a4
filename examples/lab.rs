//! The emulated kubelet and the mock driver, one step at a time: `cargo run --example lab`.

use csilab::tonic::Code;
use csilab::{Fault, Lab, LabError, Method};

fn main() -> Result<(), LabError> {
    let mut lab = Lab::new("volumes: {data: {}}")?;
    lab.create_pod("web", &["data"])?.await_running("web")?;

    lab.fault(Fault::on(Method::NodeUnpublishVolume).error(Code::Internal))?;
    lab.delete_pod("web")?.await_gone("web")?;
    assert_eq!(lab.calls(Method::NodeUnpublishVolume).len(), 2);

    print!("{}", lab.finish()?.timeline());
    Ok(())
}

#[test]
fn a_failed_unpublish_is_retried() -> Result<(), LabError> {
    main()
}
