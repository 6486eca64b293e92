"""Lower bounds on Word Mover's Distance, from the cheapest to the tightest."""

import numpy as np

from simindex.codecs.forward_index import decode_word_id
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, subkernel


@kernel
def compute_mean_costs(
    data: Array,
    offsets: Array,
    passage_ids: Array,
    word_costs: Array,
    stop_word_mask: Array,
    mean_costs: Array,
) -> None:
    """Write each passage's mean word cost to `mean_costs`, reading the forward index directly.

    With each word's distance to the nearest query word as its cost, this is one direction of the
    relaxed WMD. Stop words are ignored unless a passage has no other words.
    """
    for index in range(len(passage_ids)):
        position = np.int64(offsets[passage_ids[index]])
        end = np.int64(offsets[passage_ids[index] + 1])
        total = content_total = 0.0
        count = content_count = 0
        while position < end:
            word_id, position = decode_word_id(data, position)  # type: ignore[arg-type, assignment]
            if word_id < 0:
                break
            cost = word_costs[np.uint64(word_id)]
            is_content = not stop_word_mask[np.uint64(word_id)]
            total, content_total = total + cost, content_total + cost * is_content
            count, content_count = count + 1, content_count + is_content
        mean_costs[index] = content_total / content_count if content_count else total / count


@kernel
def normalize_bags(
    word_ids: Array, columns: Array, counts: Array, offsets: Array, stop_word_mask: Array
) -> tuple[Array, Array, Array]:
    """Return the columns, masses and offsets of the bags, each scaled to a sum of 1.

    Stop words are removed unless a bag has no other words. Entries past the last offset are unused.
    """
    new_columns, masses = np.empty(len(columns), np.int32), np.empty(len(columns), np.float64)
    new_offsets = np.empty(len(offsets), np.int64)
    new_offsets[0] = write_offset = 0
    for bag in range(len(offsets) - 1):
        content_total = total = 0.0
        for entry in range(offsets[bag], offsets[bag + 1]):
            total += counts[entry]
            content_total += 0 if stop_word_mask[word_ids[columns[entry]]] else counts[entry]
        for entry in range(offsets[bag], offsets[bag + 1]):
            if not (content_total and stop_word_mask[word_ids[columns[entry]]]):
                new_columns[write_offset] = columns[entry]
                masses[write_offset] = counts[entry] / (content_total or total)
                write_offset += 1
        new_offsets[bag + 1] = write_offset
    return new_columns, masses, new_offsets


@subkernel
def _compute_move_cost(mass: float, costs: Array, capacities: Array, use_capacities: bool) -> float:
    """Return the minimum cost of moving one word's `mass` to the targets, in order of cost."""
    low, high, nearest = costs[0], costs[0], 0
    for target in range(len(capacities)):
        high = max(high, costs[target])
        if costs[target] < low:
            low, nearest = costs[target], target
    if not use_capacities or mass <= capacities[nearest]:
        return float(mass * low)
    # Bisect for the cost of the most expensive target that receives mass. Cheaper ones are full.
    while low < high:
        pivot, capacity_below, max_below, min_above = (np.float64(low) + high) / 2, 0.0, low, high
        for target in range(len(capacities)):
            cost = costs[target]
            capacity_below += capacities[target] * (cost <= pivot)
            max_below = max(max_below, cost if cost <= pivot else low)
            min_above = min(min_above, high if cost <= pivot else cost)
        low, high = (low, max_below) if capacity_below >= mass else (min_above, high)
    total = mass * low
    for target in range(len(capacities)):
        total -= capacities[target] * max(0.0, np.float64(low) - costs[target])
    return float(total)


@kernel
def compute_lower_bounds(
    columns: Array,
    masses: Array,
    offsets: Array,
    costs: Array,
    query_masses: Array,
    bag_indices: Array,
    use_capacities: bool,
) -> Array:
    """Return the relaxed WMD of each bag or, with capacities, ICT (Atasu and Mittelholzer 2019).

    `costs` has one row per column of the bags, and one column per query word.
    """
    bounds = np.empty(len(bag_indices), np.float64)
    target_costs = np.empty(max(len(query_masses), len(costs)), np.float32)
    for index in range(len(bag_indices)):
        start, end = offsets[bag_indices[index]], offsets[bag_indices[index] + 1]
        bag_masses = masses[start:end]
        query_to_bag = bag_to_query = 0.0
        for word in range(len(query_masses)):
            for entry in range(start, end):
                target_costs[entry - start] = costs[columns[entry], word]
            query_to_bag += _compute_move_cost(
                query_masses[word], target_costs, bag_masses, use_capacities
            )
        for entry in range(start, end):
            for word in range(len(query_masses)):
                target_costs[word] = costs[columns[entry], word]
            bag_to_query += _compute_move_cost(
                masses[entry], target_costs, query_masses, use_capacities
            )
        bounds[index] = max(query_to_bag, bag_to_query)
    return bounds
