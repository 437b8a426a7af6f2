import pytest

from rgbd_face.errors import UserError
from rgbd_face.files.box_headers import BOX_COLUMNS, LANDMARK_COLUMNS, with_standard_headers
from rgbd_face.files.boxes import read_boxes
from rgbd_face.files.tables import read_numbers, read_table

CORNERS, SIZE = "10.5,20,40.5,60", "10.5,20,30,40"
POINTS = [15, 30, 35, 31, 25, 40, 17, 50, 33, 51]


@pytest.fixture
def read(tmp_path):
    def table(header, cells):
        (tmp_path / "t.csv").write_text(f"recording,frame,{header}\nr,0,{cells}")
        return with_standard_headers(read_table(tmp_path / "t.csv", "recording"))

    return table


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Left,Top,Right,Bottom", CORNERS),
        ("top,right,bottom,left", "20,40.5,60,10.5"),
        ("width,height,xmin,ymin,xmax,ymax", f"640,480,{CORNERS}"),
        ("x_min,y_min,x_max,y_max", CORNERS),
        ("x0,y0,x1,y1", CORNERS),
        ("bbox_x1,bbox_y1,bbox_x2,bbox_y2", CORNERS),
        ("BoxLeft,BoxTop,BoxRight,BoxBottom", CORNERS),
        ("x,y,w,h", SIZE),
        ("x_1,y_1,width,height", SIZE),
        ("x1,y1,w,h", SIZE),
        ("FACE_X,FACE_Y,FACE_WIDTH,FACE_HEIGHT,image_width,image_height", f"{SIZE},640,480"),
        ("left (px),top (px),width (px),height (px)", SIZE),
        ("x_center,y_center,width,height", "25.5,40,30,40"),
        ("x1,y1,x2,y2,left,top,right,bottom", f"{CORNERS},1,2,3,4"),
    ],
)
def test_a_box_under_other_headers_is_read(read, tmp_path, header, cells):
    assert read_numbers(read(header, cells), BOX_COLUMNS).tolist() == [[10.5, 20, 40.5, 60]]
    assert read_boxes(tmp_path / "t.csv")[BOX_COLUMNS].to_numpy().tolist() == [[10.5, 20, 40.5, 60]]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("bbox", f'"[{CORNERS}]"'),
        ("bbox_0,bbox_1,bbox_2,bbox_3", CORNERS),
        ("left,top,right", "1,2,3"),
        ("body_x,body_y,body_w,body_h", SIZE),
        ("x,y,w,h,face_x,face_y,face_w,face_h", f"{SIZE},{SIZE}"),
    ],
)
def test_a_doubtful_box_is_refused(read, header, cells):
    with pytest.raises(UserError, match=f"not clear what box {header.split(',')[0]}"):
        read(header, cells)


@pytest.mark.parametrize("header", ["width,height", "x,y", "height,face", "left,right"])
def test_other_labels_are_no_box(read, header):
    assert list(read(header, "1,2")) == ["recording", "frame", *header.split(","), "origin"]


@pytest.mark.parametrize(
    ("points", "pattern", "order"),
    [
        ("lefteye righteye nose leftmouth rightmouth", "{p}_{a}", range(5)),
        ("left_eye right_eye nose mouth_left mouth_right", "{p}_{a}", [1, 0, 2, 4, 3]),
        ("re le nt rcm lcm", "{a}_{p}", range(5)),
        ("0 1 2 3 4", "landmark_{p}_{a}", range(5)),
        ("1 2 3 4 5", "kp_{a}{p}", range(5)),
    ],
)
def test_landmarks_under_other_headers_are_read(read, points, pattern, order):
    header = ",".join(pattern.format(p=p, a=a) for p in points.split() for a in "xy")
    cells = ",".join(str(POINTS[2 * point + axis]) for point in order for axis in (0, 1))
    assert read_numbers(read(header, cells), LANDMARK_COLUMNS).tolist() == [POINTS]
