//! Tests a provisioner's retry loop against the mock, with no socket. Its `main` could as well be a `#[tokio::test]`.

use std::time::Duration;

use csilab_mockdriver::csi::controller_client::ControllerClient;
use csilab_mockdriver::csi::volume_capability::{AccessMode, AccessType, MountVolume, access_mode::Mode};
use csilab_mockdriver::csi::{CreateVolumeRequest, ListVolumesRequest, VolumeCapability};
use csilab_mockdriver::{Channel, Code, Fault, Method, Status, TestDriver, When};

/// The code under test.
async fn provision(mut controller: ControllerClient<Channel>, name: &str) -> Result<(), Status> {
    let capability = VolumeCapability {
        access_mode: Some(AccessMode { mode: Mode::SingleNodeWriter.into() }),
        access_type: Some(AccessType::Mount(MountVolume::default())),
    };
    let request =
        CreateVolumeRequest { name: name.into(), volume_capabilities: vec![capability], ..Default::default() };
    loop {
        match controller.create_volume(request.clone()).await {
            Err(status) if status.code() == Code::Unavailable => tokio::time::sleep(Duration::from_secs(60)).await,
            outcome => return outcome.map(drop),
        }
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Status> {
    // Two lost replies are retried, and make no second volume.
    let driver = TestDriver::start();
    driver.inject(Fault::on(Method::CreateVolume).times(2).when(When::After).disconnect());
    provision(driver.controller(), "data").await?;
    driver.expect(Method::CreateVolume).volume("data").times(3);
    assert_eq!(driver.controller().list_volumes(ListVolumesRequest::default()).await?.get_ref().entries.len(), 1);

    // A final error is not retried.
    driver.intercept(|request: CreateVolumeRequest| (request.name == "huge").then(|| Err(Status::out_of_range("no"))));
    assert!(provision(driver.controller(), "huge").await.is_err());
    driver.expect(Method::CreateVolume).volume("huge").times(1);

    driver.calls().iter().for_each(|call| println!("{call}"));
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
