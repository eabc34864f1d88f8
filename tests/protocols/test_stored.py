from dataclasses import replace

import pytest

from insitu import InputError
from tests.report.examples import melting_point, nucleation_rate


@pytest.mark.parametrize("make", [melting_point, nucleation_rate])
def test_a_folder_gives_back_the_same_work_and_refuses_other_work(make, tmp_path):
    result = make()
    assert result.begun_in(tmp_path) is None
    result.save(tmp_path)
    assert result.begun_in(tmp_path) == result
    with pytest.raises(InputError, match="other settings for engine"):
        replace(result, setup={"engine": "hoomd"}).begun_in(tmp_path)
