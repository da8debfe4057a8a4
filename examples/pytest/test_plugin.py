"""Tests of code that calls a CSI driver. The fixtures are in conftest.py."""

import grpc
import pytest

UNCERTAIN = {grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.ABORTED}


def provision(csi, channel, name, tries=3, timeout=30):
    """Stands for the code under test."""
    writer = {"mount": {}, "access_mode": {"mode": "SINGLE_NODE_WRITER"}}
    request = csi.CreateVolumeRequest(name=name, volume_capabilities=[writer])
    try:
        return csi.ControllerStub(channel).CreateVolume(request, timeout=timeout).volume.volume_id
    except grpc.RpcError as error:
        if tries == 1 or error.code() not in UNCERTAIN:
            raise
        return provision(csi, channel, name, tries - 1, timeout)


def test_a_lost_reply_leaks_no_volume(csi, channel, control):
    control("POST", "/faults", {"call": "CreateVolume", "when": "after", "error": "DeadlineExceeded"})

    volume_id = provision(csi, channel, "data")

    assert list(control("GET", "/state")["volumes"]) == [volume_id]
    assert [call["code"] for call in control("GET", f"/calls?volume={volume_id}")] == ["DeadlineExceeded", "OK"]


def test_a_final_error_is_not_retried(csi, channel, control):
    control("POST", "/faults", {"call": "CreateVolume", "error": "InvalidArgument"})

    with pytest.raises(grpc.RpcError):
        provision(csi, channel, "data")

    assert len(control("GET", "/calls?volume=data")) == 1


def test_a_call_takes_effect_after_its_caller_has_left(csi, channel, control):
    volume_id = provision(csi, channel, "data")
    control("POST", "/faults", {"call": "DeleteVolume", "hold": "slow"})
    call = csi.ControllerStub(channel).DeleteVolume.future(csi.DeleteVolumeRequest(volume_id=volume_id))
    control("GET", "/gates/slow/wait")

    call.cancel()
    control("POST", "/gates/slow/release")

    control("GET", "/calls/wait?method=DeleteVolume&volume=data&code=OK")
    assert control("GET", "/state")["volumes"] == {}
