<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="2" failures="5" skipped="2" tests="16" time="0.188" timestamp="2027-01-02T19:24:14.871136+00:00" hostname="ci">
<testcase classname="test_evals" name="test_greets" time="0.000"><properties><property name="score" value="0.9" /></properties></testcase>
<testcase classname="test_evals" name="test_refunds" time="0.000"><failure message="assert False">E   assert False</failure></testcase>
<testcase classname="test_evals" name="test_later" time="0.000"><skipped type="pytest.skip" message="unconditional skip">test_evals.py:5: unconditional skip</skipped></testcase>
<testcase classname="test_evals" name="test_known" time="0.000"><skipped type="pytest.xfail" message="" /></testcase>
<testcase classname="test_evals" name="test_city[K\xf6ln]" time="0.000" />
<testcase classname="test_evals" name="test_city[a b]" time="0.000" />
<testcase classname="test_evals" name="test_teardown" time="0.000"><error message="failed on teardown with &quot;RuntimeError&quot;">E   RuntimeError</error></testcase>
<testcase classname="test_evals" name="test_both" time="0.000"><failure message="assert False">E   assert False</failure></testcase>
<testcase classname="test_evals" name="test_both" time="0.000"><error message="failed on teardown with &quot;RuntimeError&quot;">E   RuntimeError</error></testcase>
<testcase classname="test_evals" name="test_flaky" time="0.000" />
<testcase classname="test_evals" name="test_flaky" time="0.000" />
<testcase classname="test_evals" name="test_flaky" time="0.000" />
<testcase classname="test_evals" name="test_never" time="0.000" />
<testcase classname="test_evals" name="test_never" time="0.003" />
<testcase classname="test_evals" name="test_never" time="0.000"><failure message="assert False">E   assert False</failure></testcase>
<testcase classname="test_evals.TestTone" name="test_greets" time="0.000" />
<testcase classname="test_evals" name="test_sub" time="0.010"><failure message="assert 1 != 1">E   assert 1 != 1</failure><failure message="contains 1 failed subtest">contains 1 failed subtest</failure></testcase></testsuite></testsuites>
