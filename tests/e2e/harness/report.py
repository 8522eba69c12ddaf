"""Look-ups in a report of `windows --json`."""

from pytest import approx

NO_ANOMALIES = {"lost": 0, "unmatched_end": 0, "unclosed": 0}


class Row(dict):
    def stat(self, metric, name):
        assert metric in self["metrics"], f"no {metric} among {list(self['metrics'])}"
        return self["metrics"][metric][name]

    def total(self, metric):
        return self.stat(metric, "total")

    def clamped_ns(self):
        """What perfd cut from the parts of the wall time to make them add up."""
        return self.get("clamped", {}).get("excess_ns", 0)

    def wall_parts(self):
        """The totals that make up the wall time, after checking that they do within 2%."""
        assert self.clamped_ns() <= 0.01 * self.total("wall_ns"), self["clamped"]
        names = ["cpu_ns", "runqueue_ns", "blocked_ns", *({"gc_ns"} & set(self["metrics"]))]
        parts = {name: self.total(name) for name in names}
        assert sum(parts.values()) == approx(self.total("wall_ns"), rel=0.02), parts
        return parts

    def largest_part(self):
        parts = self.wall_parts()
        return max(parts, key=parts.get)


class Report(dict):
    def rows_for_history(self):
        """The rows without the one field that the history does not keep."""
        return [{key: value for key, value in row.items() if key != "clamped"}
                for row in self["windows"]]

    def rows(self, tag=None, **thread):
        """The rows with that tag whose thread has those fields, such as id= or label=."""
        return [Row(row) for row in self["windows"] if tag in (None, row["tag"])
                and thread.items() <= (row["thread"] or {}).items()]

    def row(self, tag, **thread):
        rows = self.rows(tag, **thread)
        assert len(rows) == 1, f"{len(rows)} rows for {tag} {thread} among " \
            f"{[(row['tag'], row['thread'], row['count']) for row in self['windows']]}"
        return rows[0]

    def counts(self):
        """Windows by tag, over all threads."""
        counts = {}
        for row in self["windows"]:
            counts[row["tag"]] = counts.get(row["tag"], 0) + row["count"]
        return counts

    def points(self):
        return {point["tag"]: point["count"] for point in self["points"]}

    def tag(self, tag):
        """That tag's counts of unmatched_end, unclosed, crossed and open, without the zeros."""
        entry = next((entry for entry in self["tags"] if entry["tag"] == tag), {})
        return {name: count for name, count in entry.items() if name != "tag" and count}
