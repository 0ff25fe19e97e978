"""Rolling out a model, shadowing one, and the doctor."""

from feedsift.stack.processes import LOOPBACK, feedsift_command, free_ports
from feedsift.stack.triton import is_ready

from .support import servers
from .support.rig import eventually, json_lines, metric, wait_for_log


def test_a_new_version_rolls_out_with_no_failed_post(rig, workshop, checkpoint, tmp_path):
    repository = tmp_path / "model_repo"
    workshop.export(checkpoint, "tiny", repository)
    http, grpc, metrics = map(str, free_ports(3))
    ports = ("--http-port", http, "--grpc-port", grpc, "--metrics-port", metrics)
    server = rig.start(feedsift_command("serve", *ports), model_repo=repository)
    server.wait_until(lambda: is_ready(int(http)))
    rig.worker(triton=f"http://{LOOPBACK}:{http}")
    # Another architecture, with another size of image.
    newer, count = workshop.train("rollout", "vilbert", epochs=1), 0

    def model_of_one_more():
        nonlocal count
        rig.send(*(rig.post(f"p{count + n}") for n in range(5)))
        count += 5
        return rig.verdict(f"p{count - 1}")["model"]

    assert model_of_one_more().startswith("tiny-v1")
    workshop.export(newer, "tiny", repository)
    eventually(lambda: model_of_one_more().startswith("tiny-v2"))
    rig.wait_for_commits(count)
    assert [verdict["image"] for verdict in rig.published()] == ["used"] * count
    assert rig.records("dead") == []


def test_a_shadow_model_reports_disagreements_and_touches_no_verdict(rig, workshop):
    workshop.export(workshop.train("blind", "text"), "blind")
    (port,) = free_ports(1)
    rig.send(*(rig.post(f"p{n}", 1, f"image/{n % 2}") for n in range(10)))
    worker = rig.worker("--shadow", "blind", engine="local", health_port=port)
    rig.wait_for_commits(10)
    eventually(lambda: metric(port, "feedsift_shadow_total") == 10)
    reports = [entry for entry in json_lines(worker.log.read_text()) if "shadow" in entry]
    # Without the image it gives one answer for both colours, and so is wrong for half.
    assert len(reports) == 5
    assert all(entry["live"]["label"] == rig.cached(entry["id"])["label"] for entry in reports)
    assert {verdict["model"][:4] for verdict in rig.published()} == {"tiny"}


def test_a_missing_shadow_model_holds_nothing_up(rig):
    rig.send(rig.post("p"))
    worker = rig.worker("--shadow", "absent")
    rig.wait_for_commits(1)
    wait_for_log(worker, "no model `absent`")
    worker.stop()
    assert worker.process.returncode == 0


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
