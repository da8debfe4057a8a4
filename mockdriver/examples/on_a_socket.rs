//! Holds a call in mid-flight on a real socket. Its `main` could as well be a `#[tokio::test]`.

use csilab_mockdriver::csi::DeleteVolumeRequest;
use csilab_mockdriver::csi::controller_client::ControllerClient;
use csilab_mockdriver::{Code, Fault, Method, TestDriver, When};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let driver = TestDriver::start().on_socket().await;
    driver.inject(Fault::on(Method::DeleteVolume).when(When::During).hold("busy"));

    // Any gRPC client can dial the endpoint, here or in another process.
    let connection = tonic::transport::Endpoint::try_from(driver.endpoint().to_string())?.connect().await?;
    let delete = || {
        let request = DeleteVolumeRequest { volume_id: "vol-1".into(), ..Default::default() };
        let mut controller = ControllerClient::new(connection.clone());
        async move { controller.delete_volume(request).await }
    };

    let first = tokio::spawn(delete());
    driver.held("busy").await;
    assert!(delete().await.is_err_and(|status| status.code() == Code::Aborted));
    driver.release("busy");
    first.await??;

    driver.expect(Method::DeleteVolume).code(Code::Ok).times(1);
    driver.calls().iter().for_each(|call| println!("{call}"));
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
