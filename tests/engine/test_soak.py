from benchmarks import soak


def test_runs_with_injected_faults_leave_no_task_thread_or_connection_behind():
    outcomes, samples, descriptors = soak.measure(1_500)
    assert {"completed", "partial", "failed", "cancelled", "task cancelled"} <= set(outcomes)
    assert [(tasks, threads) for _, tasks, threads, _ in samples][-1] == (0, 0)
    assert descriptors <= 0
