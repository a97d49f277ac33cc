from itertools import takewhile

import verifiers.v1 as vf

from rubricate import Scorer
from rubricate.trainers.transcripts import TranscriptReward

rewards = TranscriptReward(Scorer("guarded"))


class RubricData(vf.TaskData):
    rubric: list[dict]


class RubricTask(vf.Task[RubricData]):
    @vf.reward
    async def rubric(self, task, trace):
        prompt = [node.message for node in takewhile(lambda n: not n.sampled, trace.nodes)]
        later = trace.nodes[len(prompt) :]  # Every branch. `trace.messages` is only the last.
        turns = [n.message for n in later if n.sampled or n.message.role != "assistant"]
        row = {"prompt": prompt, "response": turns, "rubric": task.rubric, "group": self.key}
        reward, score = await rewards.one(row | {"truncated": trace.is_truncated}, group_size=8)
        trace.record_metric("unscored", score.status == "unscored")
        return reward
