"""`feedsift doctor`."""

from tests.support import servers


def test_the_doctor_passes_a_sound_deployment(rig):
    rig.send(rig.post("p"))
    done = rig.run("doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 posts wait" in done.stdout and "Model tiny-v1" in done.stdout


def test_the_doctor_names_each_problem_with_its_fix(rig, tmp_path):
    with servers.start_redis(tmp_path, "--maxmemory", "1") as redis:
        done = rig.run(
            "doctor", redis=redis.url, model="absent", dead_topic="none", ttl_seconds=10**9
        )
    assert done.returncode == 1
    for fix in (
        "Raise maxmemory",
        "feedsift serve --model absent",
        "no topic `none`",
        "Set retention.ms",
    ):
        assert fix in done.stdout
