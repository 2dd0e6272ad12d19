from statistics import median


def show(what, figure):
    print(f"  {what:44}{figure}", flush=True)


def compare(what, ours, baseline, against):
    ours, baseline = median(ours), median(baseline)
    show(
        what, f"{ours / baseline:.2f}x  ({ours * 1000:.1f} ms; {against} {baseline * 1000:.1f} ms)"
    )


def percentile(samples, share):
    return sorted(samples)[int(share * (len(samples) - 1))]


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


async def alternately(rounds, *measures):
    """The samples of each of `measures`, which take turns. A first round warms them up."""
    samples = {measure: [] for measure in measures}
    for number in range(1 + rounds):
        for measure in measures[::-1] if number % 2 else measures:
            samples[measure].append(await measure())
    return [taken[1:] for taken in samples.values()]
